// Journeys through an agent's changes, projects and roles, and through changes that could lose something.

import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

import { audit, visit } from './browser.js';
import { confirming, press, saving, shows, submit } from './steps.js';

const CLAUDE = 'a/claude-sonnet-5';
const DEEPSEEK = 'd/deepseek-flash';

const get = async (page, path) => (await page.request.get(path)).json();
const ask = (page, model) => page.request.post('/v1/responses', { data: { model, input: 'Go.' } });
const focused = (page) => page.evaluate('document.activeElement.textContent');

async function declining(page, action, question) {
  await action();
  await shows(page.locator('#confirm'), question);
  await press(page.locator('#confirm'), 'Cancel');
}

export const reviewJourneys = {
  async reviewsChanges(page, errors, folder) {
    await visit(page, '/agent?id=root');
    assert.deepEqual(await page.locator('.diff :is(.good, .bad)').allTextContents(), ['-30\n', '+LAST\n', '+<b>\n']);
    await shows(page.locator('#window'), 'history');
    assert.equal(await confirming(page, page, 'Undo'), 'Undid the changes of main in 2 files.');
    assert.equal(existsSync(join(folder, 'new')), false);
    assert.match(await focused(page), /^Undid/);
    await saving(page, () => press(page, 'Redo'));
    assert.equal(readFileSync(join(folder, 'new'), 'utf8'), '<b>\n');
    assert.match(await submit(page, '#move', { model: 'd/othr' }, 'Move'), /^Move it to: d\/othr is not in the catalog/);
    assert.match(await submit(page, '#move', { model: 'd/other' }, 'Move'), /^main runs on d\/other/);
    assert.equal(await focused(page), 'Move');
    await page.getByRole('link', { name: 'Transcript' }).click();
    await shows(page, 'It cannot be shown');

    await visit(page, '/agent?id=two');
    assert.match(await confirming(page, page, 'Merge'), /nothing was changed/);
    await visit(page, '/agent?id=one');
    await confirming(page, page, 'Undo');
    await visit(page, '/agent?id=two');
    assert.match(await confirming(page, page, 'Merge'), /^Merged/);
    await visit(page, '/agent?id=three');
    assert.match(await confirming(page, page, 'Discard'), /^Discarded/);
    await shows(page.locator('#agent'), 'You discarded');

    await visit(page, '/projects');
    await submit(page, '#new-project', { path: folder, models: 'd/*', usdPerMonth: '200', check: 'npm test' }, 'Add project');
    await submit(page, '[id^=project-]', { usdPerMonth: '50' }, 'Save');
    const [project] = (await get(page, '/api/projects')).projects;
    assert.deepEqual([project.usdPerMonth, project.models, project.check.command], [50, ['d/*'], 'npm test']);
    await shows(page.locator('.sessions'), DEEPSEEK);
    await page.getByRole('main').getByRole('link', { name: 'Usage' }).click();
    const [download] = await Promise.all([page.waitForEvent('download'), page.getByRole('link', { name: 'CSV by project' }).click()]);
    assert.ok(readFileSync(await download.path(), 'utf8').includes(`\n${project.path},8,`));

    await visit(page, '/subagents');
    await page.locator('#rules-of-default summary').click();
    await shows(page.locator('#rules-of-default table'), DEEPSEEK);
    await submit(page, '#rules-of-default', { check: 'make test', rescue: 'd/other', reviewer: 'd/other', workspace: 'shared' }, 'Save role');
    const { settings } = await get(page, '/api/revisions');
    assert.deepEqual([settings.subagentChecksByRole.default, settings.subagentWorkspaceByRole], [{ command: 'make test', reviewer: 'd/other', rescue: 'd/other' }, undefined]);
    assert.ok(errors.splice(0).every((error) => /400|409/.test(error)));
    await audit(page, 'changes', ['/agent?id=root', '/projects'], []);
  },

  async savesWhatItShows(page, errors) {
    await visit(page, '/providers');
    assert.equal(await page.locator('#provider-a').getByRole('button', { name: 'Remove', exact: true }).isDisabled(), true);
    await declining(page, () => press(page.locator('#provider-d'), 'Disable'), 'the member ada (left with no model)');
    await page.locator('#provider-d summary').click();
    await page.locator('#address-of-d').fill('http://127.0.0.1:9/v1');
    await declining(page, () => press(page.locator('#provider-d'), 'Save'), 'would be deleted');
    await shows(page, 'Nothing was saved.');
    assert.match(errors.pop(), /428/);

    await visit(page, '/models');
    const shown = page.getByRole('switch', { name: `Show ${DEEPSEEK}` });
    await declining(page, () => shown.click(), 'the member ada (left with no model)');
    await page.locator(`[aria-label="Show ${DEEPSEEK}"]:checked`).waitFor();
    await page.locator('#combo-fast summary').click();
    await declining(page, () => press(page, 'Remove combo'), 'the role scout');
    await submit(page, '#new-model', { id: 'd/custom' }, 'Add model');
    await page.getByRole('link', { name: 'd/custom' }).click();
    await submit(page, '#price', { 'price.input': '1', 'price.output': '2' }, 'Set price');
    await confirming(page, page, 'Clear my price');
    await shows(page.locator('#price'), 'now unknown');
    await confirming(page, page, 'Remove model');
    assert.equal(await page.getByRole('link', { name: 'd/custom' }).count(), 0);

    await visit(page, '/settings');
    await saving(page, () => page.getByRole('switch', { name: 'Keep tasks' }).click());
    assert.equal((await get(page, '/api/request-settings')).recordTasks, false);
    await submit(page, '#vision', { model: DEEPSEEK }, 'Save');
    assert.equal((await get(page, '/api/sidecar-settings')).vision.enabled, false);
    await saving(page, () => page.getByRole('switch', { name: 'Use the helper for images' }).click());
    assert.equal((await get(page, '/api/sidecar-settings')).vision.enabled, true);

    await visit(page, '/subagents');
    await page.locator('#day-budget [name=usd]').fill('9');
    await submit(page, '#session-budget', { tokens: '5000' }, 'Save');
    assert.deepEqual(await page.locator('#budgets form:has(output:not(:empty)) h3').allTextContents(), ['A session, with all its children']);
    await page.locator('#session-budget [name=tokens]').fill('6000');
    assert.equal(await page.getByText('Saved.').count(), 0);
    assert.match(await submit(page, '#day-budget', { usd: '0' }, 'Save'), /^US dollars: a limit must be above zero/);
    assert.match(errors.pop(), /400/);
    assert.equal(await submit(page, '#session-budget', {}, 'Save'), 'Saved.');
    await shows(page.locator('#day-budget'), 'above zero');
    await page.getByText('New role').click();
    await submit(page, '#new-role', { name: 'heir', description: 'd', instructions: 'i', model: CLAUDE }, 'Save role');
    assert.equal((await get(page, '/api/roles')).roles.find((role) => role.name === 'heir').effort, null);
    await visit(page, '/members');
    await shows(page, 'over the limit for the day');
    await page.request.put('/api/providers/d', { data: { disabled: true } });
    await shows(page, 'offered no model');

    await ask(page, CLAUDE);
    await visit(page, '/requests');
    await page.locator('#request-1 summary').click();
    const place = await page.locator('#request-1').boundingBox();
    await ask(page, CLAUDE);
    await page.getByRole('link', { name: 'Newer' }).waitFor();
    assert.deepEqual(await page.locator('#request-1').boundingBox(), place);
    await page.locator('#request-1 summary').click();
    await page.locator('#request-2').waitFor();

    await visit(page, '/guide');
    await page.locator('article a[href^="/guide?page="]').first().click();
    await page.locator('article h1').filter({ hasNotText: 'Sub-agents' }).waitFor();
  },
};
