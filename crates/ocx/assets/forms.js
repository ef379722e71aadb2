// Sends a form to the management API as JSON, and shows the result beside it.
//
// On a form: `data-route` is "METHOD /path", `data-confirm` asks first, and `data-under` nests the body under a key.
// On a field: `data-type` is "list" or "json", and `data-optional` leaves an empty value out.
// An ordered list is a `$key` field that names it, and one `$item` field for each member.

import { refresh } from './refresh.js';

/** @typedef {{ok?: boolean, error?: string, message?: string, note?: string, warnings?: string[],
 *   catalogRefresh?: {reason?: string, notices?: string[]}}} Reply */

/** @param {HTMLInputElement} field @returns {unknown} */
function valueOf(field) {
  if (field.type === 'checkbox') return field.checked;
  if (field.type === 'number') return field.value === '' ? null : field.valueAsNumber;
  if (field.dataset.type === 'json') return JSON.parse(field.value);
  if (field.dataset.type === 'list') return field.value.split(',').map((item) => item.trim()).filter(Boolean);
  return field.value;
}

/** @param {HTMLInputElement[]} items @param {HTMLButtonElement} [mover] @returns {string[]} */
function ordered(items, mover) {
  if (!mover) return items.map((item) => item.value);
  const names = items.filter((item) => item.type === 'hidden').map((item) => item.value);
  const from = items.findIndex((item) => item.closest('li') === mover.closest('li'));
  const moved = names.splice(from, 1);
  if (mover.dataset.move !== 'out') names.splice(from + Number(mover.dataset.move), 0, ...moved);
  return names;
}

/** @param {HTMLFormElement} form @param {HTMLButtonElement} [mover] @returns {Record<string, unknown>} */
function bodyOf(form, mover) {
  const fields = /** @type {HTMLInputElement[]} */ ([...form.querySelectorAll('[name]')]).filter(
    (field) => (field.type !== 'radio' || field.checked) && (field.value !== '' || !('optional' in field.dataset)),
  );
  const list = fields.find((field) => field.name === '$key');
  const body = list
    ? { [list.value]: ordered(fields.filter((field) => field.name === '$item'), mover) }
    : Object.fromEntries(fields.map((field) => [field.name, valueOf(field)]));
  return form.dataset.under ? { [form.dataset.under]: body } : body;
}

/** @param {string} question @returns {Promise<boolean>} */
function confirmed(question) {
  const dialog = /** @type {HTMLDialogElement} */ (document.getElementById('confirm'));
  /** @type {HTMLElement} */ (document.getElementById('question')).textContent = question;
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener('close', () => resolve(dialog.returnValue === 'yes'), { once: true }));
}

/** @param {string} route @param {unknown} body @returns {Promise<Reply>} */
async function send(route, body) {
  const [method, path] = route.split(' ');
  try {
    const response = await fetch(path, { method, headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) });
    return await response.json();
  } catch {
    return { error: 'The proxy does not answer. Start it with `ocx gui`, and try again.' };
  }
}

/** Results go to the form's own output, else to its card's, else to the page's.
 * @param {HTMLFormElement} form @returns {HTMLOutputElement[]} */
function outputsOf(form) {
  const places = [form.querySelector('output'), form.closest('.card')?.querySelector(':scope > output'), document.getElementById('notice')];
  return places.filter((place) => place instanceof HTMLOutputElement);
}

/** @param {HTMLOutputElement[]} outputs @param {string} tone @param {(string | undefined)[]} lines */
function report(outputs, tone, lines) {
  for (const output of document.querySelectorAll('output')) output.replaceChildren();
  const output = outputs.find((place) => place.isConnected);
  if (output) Object.assign(output, { className: tone, textContent: lines.filter(Boolean).join('\n') });
}

/** @param {HTMLFormElement} form @param {HTMLButtonElement} [mover] */
export async function submit(form, mover) {
  const [route, question, body] = [form.dataset.route ?? '', (mover ?? form).dataset.confirm, bodyOf(form, mover)];
  const [outputs, automatic] = [outputsOf(form), form.matches('[data-auto]')];
  if ((form.ariaBusy && !automatic) || (question && !(await confirmed(question)))) return;
  form.ariaBusy = 'true';
  report(outputs, 'quiet', ['Working…']);
  const reply = await send(route, body);
  const failed = reply.error !== undefined || reply.ok === false;
  if (!failed && route.endsWith('/api/session')) return location.reload();
  await refresh();
  form.ariaBusy = null;
  // What was typed stays after an error, but a switch always shows the truth.
  if (automatic || (!failed && !mover)) HTMLFormElement.prototype.reset.call(form);
  if (failed) return report(outputs, 'bad', [reply.error ?? reply.message]);
  const { reason, notices = [] } = reply.catalogRefresh ?? {};
  const warnings = [...(reply.warnings ?? []), reason, ...notices].filter(Boolean);
  const done = reply.message ?? (route.startsWith('DELETE') ? 'Removed.' : route.startsWith('PUT') ? 'Saved.' : 'Done.');
  report(outputs, warnings.length ? 'warn' : 'good', [`${done} ${reply.note ?? ''}`, ...warnings]);
}
