// What a user does on a page.

export const shows = (place, text) => place.getByText(text).first().waitFor();
export const press = (place, name) => place.getByRole('button', { name, exact: true }).first().click();

/** Does something that saves, and returns what the page said about it. */
export async function saving(page, action) {
  await Promise.all([page.waitForResponse((response) => response.request().method() !== 'GET'), action()]);
  return page.locator('output:is(.good, .warn, .bad):not(:empty)').textContent();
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
