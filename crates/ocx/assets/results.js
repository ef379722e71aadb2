// Shows what came of a form beside it, for as long as that is true.

import { hasEdits } from './fields.js';

const SHOWN_MS = 10_000;

/** The control layer marks code with backticks, and gives an agent's ids, which a page has no need of.
 * @param {string} message @returns {(Node | string)[]} */
export function worded(message) {
  const pieces = message.replaceAll(/ \(thread [^\s]+, session [^\s]+\)/g, '').split('`');
  return pieces.map((text, index) => (index % 2 ? Object.assign(document.createElement('code'), { textContent: text }) : text));
}

/** A form's result goes to the next output of its card, or to a later one if that has gone, or else to the page's.
 * @param {HTMLFormElement} form @returns {HTMLOutputElement[]} */
export function outputsOf(form) {
  const inCard = [...(form.closest('.card') ?? form).querySelectorAll('output')];
  const [next, ...later] = inCard.filter((output) => form.compareDocumentPosition(output) & Node.DOCUMENT_POSITION_FOLLOWING);
  const places = [next, ...later.filter((output) => !output.form || output.form === form), document.getElementById('notice')];
  return places.filter((place) => place instanceof HTMLOutputElement);
}

/** A form that is being sent keeps its "Working…", and one that was refused keeps its error while it holds what was typed.
 * @param {ParentNode} place */
export function clearResults(place) {
  for (const output of place.querySelectorAll('output')) {
    const { form } = output;
    if (!form || !(form.ariaBusy || (output.matches('.bad') && hasEdits(form)))) output.replaceChildren();
  }
}

/** @param {HTMLOutputElement[]} outputs @param {string} tone @param {(string | undefined)[]} lines
 * @returns {HTMLOutputElement | undefined} */
export function report(outputs, tone, lines) {
  clearResults(document);
  const output = outputs.find((place) => place.isConnected && place.parentElement?.closest('[hidden]') === null);
  if (!output) return undefined;
  output.className = tone;
  output.replaceChildren(...worded(lines.filter(Boolean).join('\n')));
  // Focus cannot stay on a control that the change has removed.
  if (tone !== 'quiet' && (document.activeElement === document.body || !document.activeElement?.checkVisibility())) {
    output.tabIndex = -1;
    output.focus({ preventScroll: true });
  }
  return output;
}

/** Clears a result after a while, unless another has taken its place. @param {HTMLOutputElement | undefined} output */
export function expire(output) {
  const shown = output?.firstChild;
  setTimeout(() => shown?.isConnected && output?.replaceChildren(), SHOWN_MS);
}

const tokenDialog = () => /** @type {HTMLDialogElement} */ (document.getElementById('token'));
const tokenField = () => /** @type {HTMLInputElement} */ (tokenDialog().querySelector('input'));

/** @param {string} text */
const tellOfCopy = (text) => tokenDialog().querySelector('[role=status]')?.replaceChildren(text);

/** @param {string} token */
export function showToken(token) {
  tokenField().value = token;
  tellOfCopy('');
  tokenDialog().addEventListener('close', () => (tokenField().value = ''), { once: true });
  tokenDialog().showModal();
}

/** A page that is served without TLS from another machine may not use the clipboard. */
export async function copyToken() {
  tokenField().select();
  try {
    await navigator.clipboard.writeText(tokenField().value);
    tellOfCopy('Copied.');
  } catch {
    tellOfCopy('It is selected. Copy it with your keyboard.');
  }
}
