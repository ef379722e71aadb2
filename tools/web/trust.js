// Journeys that check that the dashboard overwrites nothing and tells the truth.

import assert from 'node:assert/strict';

import { visit } from './browser.js';
import { confirming, press, saving, shows, submit } from './steps.js';

const CLAUDE = 'a/claude-sonnet-5';
const DEEPSEEK = 'd/deepseek-flash';

const call = async (page, method, path, data) => (await page.request.fetch(path, { method, data })).json();
const get = (page, path) => call(page, 'GET', path);
const ask = (page, model, thread) =>
  page.request.post('/v1/responses', { data: { model, input: `Task of ${thread}` }, headers: { 'thread-id': thread } });
const expectOnly = (errors, status) => assert.ok(errors.splice(0).every((error) => error.includes(status)));

export const trustJourneys = {
  async overwritesNothing(page, errors) {
    await visit(page, '/models');
    await page.getByText('New combo').click();
    assert.match(await submit(page, '#new-combo', { id: 'main', targets: DEEPSEEK }, 'Save combo'), /already exists/);
    await press(page, 'Edit it');
    assert.equal(await page.locator('#combo-main [name=targets]').evaluate((field) => field.matches(':focus')), true);

    await visit(page, '/subagents');
    for (const [title, id, fields, button] of [
      ['New chain', '#new-chain', { $key: CLAUDE, $item: 'gpt-5.5' }, 'Set chain'],
      ['Budget for one role', '#new-budget', { role: 'worker', usd: '9' }, 'Save'],
      ['New role', '#new-role', { name: 'twin', description: 'New', instructions: 'New.', model: CLAUDE }, 'Save role'],
    ]) {
      await page.getByText(title).click();
      assert.match(await submit(page, id, fields, button), /already exists.*Edit it/s);
    }
    assert.match(await submit(page, '#new-role', { name: 'fresh' }, 'Save role'), /^Saved/);
    assert.deepEqual((await get(page, '/api/subagent-model-fallback')).byModel, { [CLAUDE]: [DEEPSEEK] });
    assert.equal(await page.locator('#budget-of-worker [name=tokens]').getAttribute('placeholder'), '5000, as for all');

    await call(page, 'PUT', '/api/roles', { name: 'explorer', denyTools: ['apply_patch'] });
    const explorer = { name: 'explorer', description: 'New', instructions: 'New.', denyTools: 'other' };
    assert.match(await submit(page, '#new-role', explorer, 'Save role'), /already has a list of tools/);

    await page.route('**/api/subagent-budget', async (route) => {
      await page.locator('#budget [name=requests]').fill('7');
      await route.continue();
    }, { times: 1 });
    assert.match(await submit(page, '#budget', { usd: '3' }, 'Save'), /while it was saving is not saved yet/);
    assert.equal(await page.locator('#budget [name=requests]').inputValue(), '7');

    await page.locator('#effort-caps [name=effortCap]').selectOption('high');
    await call(page, 'PUT', '/api/effort-caps', { effortCap: 'low', subagentEffortCap: 'low' });
    await page.waitForTimeout(1000);
    assert.match(await submit(page, '#effort-caps', {}, 'Save'), /Conflict.*"low"/s);
    assert.equal((await get(page, '/api/effort-caps')).effortCap, 'low');
    await submit(page, '#effort-caps', {}, 'Save');
    const { effortCap, subagentEffortCap } = await get(page, '/api/effort-caps');
    assert.deepEqual([effortCap, subagentEffortCap], ['high', 'low']);

    await page.locator('[id$="a.toml"] summary').click();
    await submit(page, '[id$="a.toml"]', { effort: 'high', denyTools: 'apply_patch' }, 'Save role');
    await page.locator('[id$="b.toml"] summary').click();
    await confirming(page, page.locator('[id$="b.toml"]'), 'Remove role');
    await page.getByText('Install a team').click();
    assert.match(await submit(page, '#new-team', { model: DEEPSEEK }, 'Install team'), /Try this prompt/);

    await visit(page, '/providers');
    await press(page.locator('#provider-d'), 'Remove');
    await shows(page.locator('#confirm'), 'the role reviewer');
    expectOnly(errors, '409');
  },

  async tellsTheTruth(page, errors) {
    await ask(page, DEEPSEEK, 'first');
    await visit(page, '/agents');
    await ask(page, DEEPSEEK, 'second');
    await shows(page.locator('#trace h2'), 'Task of second');
    await page.getByRole('link', { name: 'Task of first' }).click();
    await shows(page, 'Follow the latest session');
    assert.equal(await page.locator('#trace h2').textContent(), 'Task of first');

    await visit(page, '/usage');
    assert.equal(await page.locator('.unknown').count(), 1);
    await visit(page, '/models');
    await page.getByRole('link', { name: DEEPSEEK }).click();
    await submit(page, '#price', { 'price.input': '100', 'price.output': '0' }, 'Set price');
    await visit(page, '/usage');
    await shows(page, '$0.20');

    await visit(page, '/models');
    assert.ok((await page.locator('.catalog tbody tr').count()) < 40);
    await page.getByRole('searchbox').fill('many-250');
    await confirming(page, page, 'Show only big/many-250');
    await page.getByRole('searchbox').fill('many-77');
    await saving(page, () => page.getByRole('switch', { name: 'Show big/many-77' }).click());
    await submit(page, '#new-model', { id: 'd/custom', contextWindow: '9000' }, 'Add model');
    const picked = await page.locator('#picker li .model').allTextContents();
    assert.deepEqual(picked.filter((name) => /many|custom/.test(name)).sort(), ['big/many-250', 'big/many-77', 'd/custom']);

    for (let count = 0; count < 105; count++) await ask(page, CLAUDE, 'failing');
    await visit(page, '/requests');
    await page.getByLabel('Error holds').pressSequentially('NO SUCH');
    await page.getByLabel('Provider').selectOption('a');
    await shows(page.locator('#log summary'), 'Pick another model');
    const firstId = () => page.locator('#log details').first().getAttribute('id');
    for (const [link, id] of [['Older', 57], ['Older', 7], ['Newer', 57]]) {
      await page.getByRole('link', { name: link }).click();
      await page.locator(`#request-${id}`).waitFor();
      assert.equal(await firstId(), `request-${id}`);
    }
    for (let steps = 0; steps < 4; steps++) await page.goBack();
    await page.waitForFunction(() => globalThis.document.querySelector('[name=provider]').value === '');
    assert.equal(await page.getByLabel('Error holds').inputValue(), 'NO SUCH');

    await visit(page, '/settings');
    await submit(page, '#waits', { busyWaitSec: '7', cacheRetention: 'long' }, 'Save');
    await submit(page, '#new-pin', { $key: CLAUDE, $value: 'low' }, 'Add');
    assert.deepEqual((await get(page, '/api/effort-caps')).modelPinnedEfforts, { [CLAUDE]: 'low' });
    assert.equal((await get(page, '/api/request-settings')).busyWaitSec, 7);
    await submit(page, '#web-search', { backend: 'searxng', url: 'http://127.0.0.1:9/' }, 'Save');
    await submit(page, '#vision', { model: CLAUDE }, 'Save');
    await submit(page, '#tool-search', { toolSearch: 'true' }, 'Save');
    const { webSearch, vision, toolSearch } = await get(page, '/api/sidecar-settings');
    assert.deepEqual([webSearch.backend, vision.model, toolSearch], ['searxng', CLAUDE, true]);

    await visit(page, '/no/such/page');
    await shows(page, 'There is no page at this address');
    expectOnly(errors, '404');
  },

  async mendsAProvider(page, errors, baseUrl, apiKey) {
    await visit(page, '/providers');
    for (const [name, cause, fields] of [['key', /a key that works/, { apiKey }], ['url', /cannot connect/, { baseUrl, apiKey }], ['hang', /no answer came/, { baseUrl, apiKey }]]) {
      const card = page.locator(`#provider-${name}`);
      assert.match(await saving(page, () => press(card, 'Test')), cause);
      await press(card, 'Mend it here');
      await submit(page, `#provider-${name} details form[data-seen]`, fields, 'Save');
      assert.match(await saving(page, () => press(card, 'Test')), /called a tool/);
    }
    assert.match(await confirming(page, page.locator('#provider-key'), 'Full test'), /parallel calls, failed/);
  },
};
