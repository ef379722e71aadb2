// Renders the page anew on the server and patches the differences in, so that focus, typing and open rows stay.

/** Attributes that belong to the user or to a form under way. */
const KEPT = ['open', 'aria-busy'];

/** @param {Node} node @returns {string} */
const keyOf = (node) => `${node.nodeName}#${node instanceof Element ? (node.getAttribute('id') ?? '') : ''}`;

/** @param {Node} own @param {Node} fresh */
function patch(own, fresh) {
  if (own.isEqualNode(fresh) || own instanceof HTMLOutputElement) return;
  if (!(own instanceof Element && fresh instanceof Element)) {
    own.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...own.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (KEPT.includes(name) || value === own.getAttribute(name)) continue;
    if (value === null) own.removeAttribute(name);
    else own.setAttribute(name, value);
  }
  const unused = Map.groupBy(own.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((child) => ({ child, match: unused.get(keyOf(child))?.shift() }));
  for (const stale of [...unused.values()].flat()) stale.remove();
  let next = own.firstChild;
  for (const { child, match } of pairs) {
    // Text is put back around the elements, which lose focus and clicks when they move.
    while (match instanceof Element && next instanceof Text) next = next.nextSibling;
    if (match && match === next) next = next.nextSibling;
    else own.insertBefore(match ?? child, next);
    if (match) patch(match, child);
  }
}

async function load() {
  const reply = await fetch(location.href).then((response) => response.text(), () => '');
  const [own, focused] = [document.getElementById('page'), document.activeElement];
  const fresh = new DOMParser().parseFromString(reply, 'text/html').getElementById('page');
  if (own && fresh) patch(own, fresh);
  if (focused instanceof HTMLElement && document.activeElement === document.body) focused.focus({ preventScroll: true });
}

let last = Promise.resolve();
let queued = false;

/** Calls that arrive during a load share the next one. @returns {Promise<void>} */
export function refresh() {
  if (!queued) {
    queued = true;
    last = last.then(() => {
      queued = false;
      return load();
    });
  }
  return last;
}
