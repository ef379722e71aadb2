// Reads a form's fields as a request's body.
//
// On a form:
// - `data-seen` holds the settings as the page shows them. Only edited fields are then sent, unless it has `data-whole`.
// - `data-creates` points at the setting that must not exist yet, with `{name}` for a field's value. A field may have it too.
// - `data-under` nests the body under a key.
// On a field: `data-type` is "list" or "json", `data-optional` leaves an empty value out, `data-always` sends it even if
// it is empty or unedited, and a name `a.b` nests.
// A `$key` field names the value of a `$value` field, or an ordered list with one `$item` field for each member.

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Field */

/** @param {HTMLFormElement} form @returns {Field[]} */
const fieldsOf = (form) => /** @type {Field[]} */ ([...form.querySelectorAll('[name]')]);

/** @param {Field} field @returns {field is HTMLInputElement} */
const isTicked = (field) => field.type === 'checkbox' || field.type === 'radio';

/** @param {Field} field @returns {boolean} */
function isEdited(field) {
  if (field instanceof HTMLSelectElement) {
    return field.selectedIndex !== Math.max(0, [...field.options].findIndex((option) => option.defaultSelected));
  }
  if (field instanceof HTMLInputElement && isTicked(field)) return field.checked !== field.defaultChecked;
  return field.value !== /** @type {HTMLTextAreaElement} */ (field).defaultValue;
}

/** @param {HTMLFormElement} form @returns {boolean} */
export const hasEdits = (form) => fieldsOf(form).some(isEdited);

/** @param {Field} field @returns {object} */
const stateOf = (field) => (isTicked(field) ? { checked: field.checked } : { value: field.value });

/** @param {Field} field @returns {() => void} */
function retyping(field) {
  const state = stateOf(field);
  return () => Object.assign(field, state);
}

/** Returns a function that types the same into the form again. @param {HTMLFormElement} form @returns {() => void} */
export function rememberEdits(form) {
  const edits = fieldsOf(form).filter(isEdited).map(retyping);
  return () => edits.forEach((retype) => retype());
}

/** Notes what a form holds now. The function returned gives what has been typed since.
 * @param {HTMLFormElement} form @returns {() => (() => void)[]} */
export function watchEdits(form) {
  const before = new Map(fieldsOf(form).map((field) => [field, JSON.stringify(stateOf(field))]));
  const typed = new Set();
  const note = (/** @type {Event} */ event) => typed.add(event.target);
  form.addEventListener('input', note);
  return () => {
    form.removeEventListener('input', note);
    return fieldsOf(form)
      .filter((field) => typed.has(field) && before.get(field) !== JSON.stringify(stateOf(field)))
      .map(retyping);
  };
}

/** @param {Field} field @returns {unknown} */
function valueOf(field) {
  if (field.type === 'number') return field.value === '' ? null : Number(field.value);
  if (field.dataset.type === 'json') return JSON.parse(field.value);
  if (field.dataset.type === 'list') return field.value.split(',').map((item) => item.trim()).filter(Boolean);
  return field instanceof HTMLInputElement && field.type === 'checkbox' ? field.checked : field.value;
}

/** @param {Field[]} items @param {HTMLButtonElement} [mover] @returns {string[]} */
function ordered(items, mover) {
  if (!mover) return items.map((item) => item.value);
  const names = items.filter((item) => item.type === 'hidden').map((item) => item.value);
  const from = items.findIndex((item) => item.closest('li') === mover.closest('li'));
  const moved = names.splice(from, 1);
  if (mover.dataset.move !== 'out') names.splice(from + Number(mover.dataset.move), 0, ...moved);
  return names;
}

/** @param {HTMLFormElement} form @returns {Field[]} */
function fieldsToSend(form) {
  const mayBeEmpty = (/** @type {Field} */ field) => 'always' in field.dataset || !('optional' in field.dataset || 'creates' in form.dataset);
  const fields = fieldsOf(form)
    .filter((field) => field.type !== 'radio' || /** @type {HTMLInputElement} */ (field).checked)
    .filter((field) => field.value !== '' || mayBeEmpty(field));
  const edited = fields.filter((field) => field.type === 'hidden' || 'always' in field.dataset || isEdited(field));
  return 'seen' in form.dataset && !('whole' in form.dataset) && edited.length ? edited : fields;
}

/** @param {Field[]} fields @param {HTMLButtonElement} [mover] @returns {Record<string, unknown>} */
function valuesOf(fields, mover) {
  const named = (/** @type {string} */ name) => fields.filter((field) => field.name === name);
  const [key] = named('$key');
  const [value] = named('$value');
  if (key) return { [key.value.trim()]: value ? value.value : ordered(named('$item'), mover) };
  /** @type {Record<string, unknown>} */
  const values = {};
  for (const field of fields) {
    const [outer, inner] = field.name.split('.');
    values[outer] = inner ? Object.assign(values[outer] ?? {}, { [inner]: valueOf(field) }) : valueOf(field);
  }
  return values;
}

/** Puts the fields' values in place of each `{name}`.
 * @param {HTMLFormElement} form @param {string} template @param {(value: string) => string} escape @returns {string} */
export function filled(form, template, escape) {
  const valueNamed = (/** @type {string} */ name) => fieldsOf(form).find((field) => field.name === name)?.value.trim() ?? '';
  return template.replace(/\{(.+?)\}/g, (_, name) => escape(valueNamed(name)));
}

/** @param {HTMLFormElement} form @param {HTMLButtonElement} [mover] @returns {Record<string, unknown>} */
export function bodyOf(form, mover) {
  const hasKey = fieldsOf(form).some((field) => field.name === '$key');
  const fields = hasKey ? fieldsOf(form) : fieldsToSend(form);
  const values = valuesOf(fields, mover);
  const ifUnchanged = JSON.parse(form.dataset.seen ?? '{}');
  const ifAbsent = [form, ...fields]
    .flatMap((element) => element.dataset.creates ?? [])
    .map((template) => filled(form, template, (value) => value.replaceAll('~', '~0').replaceAll('/', '~1')))
    .filter((pointer) => !(pointer in ifUnchanged));
  return { ...(form.dataset.under ? { [form.dataset.under]: values } : values), ifUnchanged, ifAbsent };
}
