// Sends a form to the management API, and shows the result beside it.
//
// On a form: `data-route` is "METHOD /path", `data-confirm` asks first, and `data-existing` is the id of what edits a
// thing whose name turns out to be in use.

import { bodyOf, filled, rememberEdits, watchEdits } from './fields.js';
import { refresh } from './refresh.js';
import { expire, outputsOf, report, showToken, worded } from './results.js';

/** @typedef {{name: string, result: string, detail: string, fix?: string}} Check */
/** @typedef {{status?: number, ok?: boolean, error?: string, message?: string, fix?: string, note?: string, token?: string,
 *   warnings?: string[], quotas?: {problem?: string}[],
 *   checks?: Check[], keys?: {id: string, message: string}[], catalogRefresh?: {reason?: string, notices?: string[]}}} Reply */

const CONFLICT = 409;
const SIGNED_OUT = 401;
const UNCONFIRMED = 428;

/** @param {string} question @returns {Promise<boolean>} */
function confirmed(question) {
  const dialog = /** @type {HTMLDialogElement} */ (document.getElementById('confirm'));
  /** @type {HTMLElement} */ (document.getElementById('question')).replaceChildren(...worded(question));
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener('close', () => resolve(dialog.returnValue === 'yes'), { once: true }));
}

/** @param {string} route @param {unknown} body @returns {Promise<Reply>} */
export async function send(route, body) {
  const [method, path] = route.split(' ');
  try {
    const response = await fetch(path, { method, headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) });
    if (response.status === SIGNED_OUT && path !== '/api/session') {
      return { error: 'Your sign-in has ended, so nothing was saved. Run `ocx gui` to sign in again.' };
    }
    return { ...(await response.json()), status: response.status };
  } catch {
    return { error: 'The proxy does not answer. Start it with `ocx gui`, and try again.' };
  }
}

/** @param {string} anchor @returns {HTMLElement | null} */
const anchored = (anchor) => document.getElementById(anchor) ?? document.querySelector(`[data-anchor="${CSS.escape(anchor)}"]`);

/** Opens the place where something is edited, and puts the cursor there. @param {string} anchor */
export function reveal(anchor) {
  const place = anchored(anchor);
  const details = place?.closest('details');
  if (details) details.open = true;
  const selector = 'input:not([type=hidden]), textarea, select, a';
  const field = place?.matches(selector) ? place : (place?.querySelector(selector) ?? details?.querySelector(selector));
  if (field instanceof HTMLElement) field.focus();
}

/** @param {Reply} reply @returns {string[]} */
function testLines({ keys = [], checks = [] }) {
  const keyLines = keys.map(({ id, message }) => `Key ${id}: ${message}`);
  return [...keyLines, ...checks.map(({ name, result, detail, fix }) => `${name}, ${result}: ${detail}${fix ? `\n${fix}` : ''}`)];
}

/** An error begins with the API's name for the field at fault, in place of which this puts the field's label.
 * @param {HTMLFormElement} form @param {string} error @returns {string} */
function withLabel(form, error) {
  return error.replace(/^(?:\S+\.)?(\w+)(?:\[\d+\])?: /, (start, name) => {
    const label = form.querySelector(`[name="${name}"], [name$=".${name}"]`)?.closest('label')?.firstChild?.textContent;
    return label ? `${label.split(',')[0]}: ` : start;
  });
}

/** @param {HTMLFormElement} form @param {Reply} reply @param {HTMLOutputElement[]} outputs */
function reportFailure(form, reply, outputs) {
  const isStale = reply.status === CONFLICT && reply.error?.startsWith('Conflict');
  const advice = isStale ? 'Your input is kept. Save again to use it.' : undefined;
  const output = report(outputs, 'bad', [withLabel(form, reply.error ?? reply.message ?? ''), reply.fix, advice, ...testLines(reply)]);
  const existing = filled(form, form.dataset.existing ?? '', encodeURIComponent);
  if (reply.status !== CONFLICT || !existing || !anchored(existing)) return;
  const offer = Object.assign(document.createElement('button'), { type: 'button', className: 'small', textContent: 'Edit it' });
  offer.dataset.reveal = existing;
  output?.append(' ', offer);
}

/** @param {string} route @param {Reply} reply @param {HTMLOutputElement[]} outputs */
function reportSuccess(route, reply, outputs) {
  const { reason, notices = [] } = reply.catalogRefresh ?? {};
  const unread = (reply.quotas ?? []).map((quota) => quota.problem);
  const warnings = [...new Set([...(reply.warnings ?? []), ...unread, reason, ...notices])].filter(Boolean);
  const word = { DELETE: 'Removed.', PUT: 'Saved.' }[route.split(' ')[0]];
  const outcome = reply.token ? ['The token is made.'] : [reply.message ?? word, reply.note].filter(Boolean);
  if (!outcome.length && !reply.quotas) outcome.push(warnings.length ? 'Saved.' : 'Done.');
  if (reply.quotas && !warnings.length) outcome.push('Its balance was read.');
  const output = report(outputs, warnings.length ? 'warn' : 'good', [...outcome, ...testLines(reply), ...warnings]);
  if (!warnings.length && (word || output?.closest('[data-state]') && !reply.message)) expire(output);
  if (reply.token) showToken(reply.token);
}

/** Sends a change, and asks before one that would lose something.
 * @param {string} route @param {Record<string, unknown>} body @returns {Promise<Reply>} */
async function sendAsking(route, body) {
  const reply = await send(route, body);
  if (reply.status !== UNCONFIRMED) return reply;
  return (await confirmed(`${reply.error} Go on?`)) ? send(route, { ...body, confirmed: true }) : { error: 'Nothing was saved.' };
}

/** @param {HTMLFormElement} form @param {HTMLButtonElement} [mover] */
export async function submit(form, mover) {
  const route = form.dataset.route ?? '';
  const question = (mover ?? form).dataset.confirm;
  const body = bodyOf(form, mover);
  const outputs = outputsOf(form);
  const isSwitch = form.matches('[data-auto]');
  if (form.ariaBusy && !isSwitch) return;
  if (question && !(await confirmed(question))) return isSwitch ? HTMLFormElement.prototype.reset.call(form) : undefined;
  form.ariaBusy = 'true';
  report(outputs, 'quiet', ['Working…']);
  const typedSince = watchEdits(form);
  const reply = await sendAsking(route, body);
  const failed = reply.error !== undefined || reply.ok === false;
  if (!failed && route.endsWith('/api/session')) return location.reload();

  // What was typed stays after an error, but a switch always shows the truth.
  const retype = !isSwitch && (failed || mover) ? rememberEdits(form) : () => {};
  await refresh(form);
  const laterEdits = typedSince().filter(() => !isSwitch);
  HTMLFormElement.prototype.reset.call(form);
  [retype, ...laterEdits].forEach((edit) => edit());
  if (laterEdits.length) (reply.warnings ??= []).push('What you typed while it was saving is not saved yet. Save again.');
  form.ariaBusy = null;
  if (failed) reportFailure(form, reply, outputs);
  else reportSuccess(route, reply, outputs);
}
