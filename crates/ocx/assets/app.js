// Wires the page's events to its forms, and keeps it current.

import { reveal, send, submit } from './forms.js';
import { follow } from './live.js';
import { refresh } from './refresh.js';
import { clearResults, copyToken } from './results.js';

/** The text field that is being typed in. All typing in one field makes one history entry. @type {EventTarget | null} */
let typingIn = null;

const closeRows = () => document.querySelectorAll('#log [open]').forEach((row) => row.removeAttribute('open'));

/** @param {HTMLFormElement} form @param {EventTarget | null} changed */
function applyFilter(form, changed) {
  const given = [...new FormData(form)].filter(([, value]) => value !== '');
  const address = `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
  if (changed === typingIn || address === location.search) history.replaceState(null, '', address);
  else history.pushState(null, '', address);
  typingIn = changed instanceof HTMLInputElement ? changed : null;
  closeRows();
  void refresh();
}

addEventListener('popstate', async () => {
  typingIn = null;
  closeRows();
  await refresh();
  /** @type {HTMLFormElement | null} */ (document.querySelector('[data-filter]'))?.reset();
});

// The second click of a double click would land on whatever the first one has put there.
document.addEventListener('click', (event) => {
  if (event.detail < 2 || !(/** @type {Element} */ (event.target).closest('button, [role=switch], .switch'))) return;
  event.preventDefault();
  event.stopImmediatePropagation();
});

document.addEventListener('submit', (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.getAttribute('method') === 'dialog') return;
  event.preventDefault();
  if (form.matches('[data-filter]')) applyFilter(form, form);
  else void submit(form);
});

document.addEventListener('input', (event) => {
  const { form } = /** @type {HTMLInputElement} */ (event.target);
  if (form?.matches('[data-filter]')) applyFilter(form, event.target);
  else if (form?.matches('[data-auto]')) void submit(form);
  else if (form?.querySelector('output.good')) clearResults(form);
});

// The requests that were kept out while a row was open come in once it is closed.
document.addEventListener('toggle', (event) => /** @type {Element} */ (event.target).matches('#log :not([open])') && refresh(), true);

document.addEventListener('click', (event) => {
  const button = /** @type {Element} */ (event.target).closest('button');
  if (!button || button.ariaDisabled === 'true') return;
  if (button.dataset.open) /** @type {HTMLDialogElement} */ (document.getElementById(button.dataset.open)).showModal();
  if ('copy' in button.dataset) void copyToken();
  if (button.dataset.reveal) reveal(button.dataset.reveal);
  if (button.dataset.move && button.form) void submit(button.form, button);
});

/** `ocx gui` puts a one-time ticket in the fragment, which reaches no server or log. */
async function useTicket() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get('ticket');
  if (!ticket) return;
  history.replaceState(null, '', location.pathname + location.search);
  const field = /** @type {HTMLInputElement | null} */ (document.querySelector('#sign-in input'));
  if (field) Object.assign(field, { value: ticket }).form?.requestSubmit();
  else await send('POST /api/session', { token: ticket });
}

// A link that was opened in another tab signs this one in too.
addEventListener('focus', async () => {
  if (document.getElementById('sign-in') && (await fetch('/api/agent-brakes')).ok) location.reload();
});

for (const link of document.querySelectorAll('.rail nav a')) {
  if (link.getAttribute('href') === location.pathname.replace(/^\/(agent|request)$/, '/$1s')) link.ariaCurrent = 'page';
}
const indicator = document.getElementById('connection');
if (indicator) follow(indicator);
addEventListener('hashchange', useTicket);
void useTicket();
