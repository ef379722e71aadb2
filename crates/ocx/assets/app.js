// Wires the page's events to its forms, and keeps it current.

import { submit } from './forms.js';
import { refresh } from './refresh.js';

/** @param {HTMLFormElement} form @param {HTMLElement | null} [submitter] */
function applyFilter(form, submitter) {
  const given = [...new FormData(form, submitter)].filter(([, value]) => value !== '');
  history.replaceState(null, '', `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`);
  void refresh();
}

document.addEventListener('submit', (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.getAttribute('method') === 'dialog') return;
  event.preventDefault();
  if (form.matches('[data-filter]')) applyFilter(form, event.submitter);
  else void submit(form);
});

document.addEventListener('input', (event) => {
  const { form } = /** @type {HTMLInputElement} */ (event.target);
  if (form?.matches('[data-filter]')) applyFilter(form);
  else if (form?.matches('[data-auto]')) void submit(form);
});

document.addEventListener('click', (event) => {
  const button = /** @type {Element} */ (event.target).closest('button');
  if (!button || button.ariaDisabled === 'true') return;
  if (button.dataset.open) /** @type {HTMLDialogElement} */ (document.getElementById(button.dataset.open)).showModal();
  if (button.dataset.move && button.form) void submit(button.form, button);
});

/** A hidden tab lets go of its stream, since a browser has only six connections to one host.
 * @param {HTMLElement} indicator */
function follow(indicator) {
  /** @type {EventSource | undefined} */
  let events;
  /** @param {string} word @param {string} tone */
  const show = (word, tone) => Object.assign(indicator, { textContent: word, className: `badge ${tone}` });
  const listen = () => {
    events?.close();
    if (document.hidden) return;
    events = new EventSource('/api/events');
    events.onmessage = refresh;
    events.onerror = () => show('Proxy stopped', 'bad');
    events.onopen = () => refresh().then(() => show('Live', 'good'));
  };
  document.addEventListener('visibilitychange', listen);
  listen();
  setInterval(() => {
    if (events?.readyState === EventSource.OPEN && document.querySelector('[data-ticking]')) void refresh();
  }, 1000);
}

/** `ocx gui` puts a one-time ticket in the fragment, which reaches no server or log. */
function useTicket() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get('ticket');
  if (!ticket) return;
  history.replaceState(null, '', location.pathname);
  const field = /** @type {HTMLInputElement | null} */ (document.querySelector('#sign-in input'));
  if (!field) return;
  field.value = ticket;
  field.form?.requestSubmit();
}

for (const link of document.querySelectorAll('.rail nav a')) {
  if (link.getAttribute('href') === location.pathname) link.ariaCurrent = 'page';
}
const indicator = document.getElementById('connection');
if (indicator) follow(indicator);
addEventListener('hashchange', useTicket);
useTicket();
