// Renders the page anew on the server and patches the differences in, so that focus, typing and open rows stay.

import { hasEdits } from './fields.js';
import { clearResults } from './results.js';

/** Attributes that a patch leaves alone, since the user or a running submission set them. */
const KEPT = ['open', 'aria-busy'];

/** @param {Node} node @returns {string} */
const keyOf = (node) => `${node.nodeName}#${node instanceof Element ? (node.getAttribute('id') ?? '') : ''}`;

/** Forms that were just sent. The server's values replace whatever was typed in them. @type {Set<HTMLFormElement>} */
const sent = new Set();

/** A form that is being edited keeps the settings that it was edited against, and selected text stays as it reads.
 * @param {Node} node @returns {boolean} */
function isInUse(node) {
  if (node instanceof HTMLFormElement) return 'seen' in node.dataset && hasEdits(node) && !sent.has(node);
  const selection = getSelection();
  return node instanceof Text && selection?.isCollapsed === false && selection.containsNode(node, true);
}

/** @param {Node} own @param {Node} fresh */
function patch(own, fresh) {
  if (own.isEqualNode(fresh) || own instanceof HTMLOutputElement || isInUse(own)) return;
  if (!(own instanceof Element && fresh instanceof Element)) {
    own.nodeValue = fresh.nodeValue;
    return;
  }
  // A result is about the state that it was given in.
  if (own.getAttribute('data-state') !== fresh.getAttribute('data-state')) clearResults(own);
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

/** Returns a function that gives focus and selection back, where a move has taken them. @returns {() => void} */
function rememberPlace() {
  const focused = document.activeElement;
  const selection = getSelection();
  const { anchorNode, anchorOffset = 0, focusNode, focusOffset = 0, isCollapsed } = selection ?? {};
  const selected = selection?.toString();
  return () => {
    if (focused instanceof HTMLElement && document.activeElement === document.body) focused.focus({ preventScroll: true });
    const isLost = !isCollapsed && selection?.toString() !== selected;
    if (isLost && anchorNode instanceof Text && focusNode instanceof Text && anchorNode.isConnected && focusNode.isConnected) {
      selection?.setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
    }
  };
}

/** While a row of the log is open, newer requests stay out, so that it does not move. @returns {URL} */
function addressToLoad() {
  const address = new URL(location.href);
  const newest = /** @type {HTMLElement | null} */ (document.querySelector('#log:has([open]) details'))?.dataset.number;
  if (newest) address.searchParams.set('before', String(Number(newest) + 1));
  return address;
}

async function load() {
  const forms = waitingForms.splice(0);
  const response = await fetch(addressToLoad(), { headers: { accept: 'text/html' } }).catch(() => undefined);
  const reply = (await response?.text().catch(() => '')) ?? '';
  const own = document.getElementById('page');
  const fresh = new DOMParser().parseFromString(reply, 'text/html').getElementById('page');
  if (!own || !fresh) return;
  const restorePlace = rememberPlace();
  forms.forEach((form) => sent.add(form));
  patch(own, fresh);
  sent.clear();
  restorePlace();
}

/** @type {HTMLFormElement[]} */
const waitingForms = [];

let last = Promise.resolve();
let queued = false;

/** Calls that arrive during a load share the next one.
 * @param {HTMLFormElement} [form] one that was just sent @returns {Promise<void>} */
export function refresh(form) {
  if (form) waitingForms.push(form);
  if (!queued) {
    queued = true;
    last = last.then(() => {
      queued = false;
      return load();
    });
  }
  return last;
}
