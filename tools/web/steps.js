// What a user does on a page.

export const shows = (place, text) => place.getByText(text).first().waitFor();
export const press = (place, name) => place.getByRole('button', { name, exact: true }).first().click();

/** Does something that saves, and returns what the page said about it. */
export async function saving(page, action) {
  const earlier = await page.evaluateHandle(`[...document.querySelectorAll('output')].map((output) => output.firstChild)`);
  await Promise.all([page.waitForResponse((response) => response.request().method() !== 'GET'), action()]);
  const said = await page.waitForFunction((old) => {
    const results = globalThis.document.querySelectorAll('output:is(.good, .warn, .bad):not(:empty)');
    return [...results].find((output) => !old.includes(output.firstChild))?.textContent;
  }, earlier);
  return said.jsonValue();
}

export async function submit(page, selector, fields, button) {
  const form = page.locator(selector);
  for (const [name, value] of Object.entries(fields)) {
    const field = form.locator(`[name="${name}"]:visible`);
    await ((await field.evaluate((element) => element.tagName)) === 'SELECT' ? field.selectOption(value) : field.fill(value));
  }
  return saving(page, () => press(form, button));
}

export async function confirming(page, place, name) {
  await press(place, name);
  return saving(page, () => press(page.locator('#confirm'), 'Confirm'));
}
