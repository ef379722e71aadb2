// node journeys.js JOURNEY URL [ARGUMENTS…]. The Rust tests start the proxy and its providers, and call this.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { PAGES, audit, visit, withPage } from './browser.js';
import { reviewJourneys } from './review.js';
import { trustJourneys } from './trust.js';
import { confirming, press, saving, shows, submit } from './steps.js';

const CLAUDE = 'a/claude-sonnet-5';
const DEEPSEEK = 'd/deepseek-flash';
const [journey, url, ...given] = process.argv.slice(2);

const get = async (path) => (await fetch(url + path)).json();
const entry = async (slug) => (await get('/v1/models')).models.find((model) => model.slug === slug);

const journeys = {
  ...reviewJourneys,
  ...trustJourneys,

  async firstRun(page, errors, baseUrl, apiKey) {
    await audit(page, 'empty');
    await visit(page, '/');
    await page.getByRole('link', { name: 'Add a provider' }).click();
    assert.match(await submit(page, '#add-url', { name: 'my lab', baseUrl, apiKey }, 'Add provider'), /a name is/);
    assert.match(errors.pop(), /400/);
    await submit(page, '#add-url', { name: 'lab' }, 'Add provider');
    const card = page.locator('#provider-lab');
    assert.match(await saving(page, () => press(card, 'Test')), /called a tool/);
    await shows(card, 'healthy');
    assert.ok(!(await page.content()).includes(apiKey));
    await visit(page, '/');
    await shows(page, 'ocx codex -m lab/deepseek-flash');
    await saving(page, () => page.getByRole('button', { name: 'Attach' }).dblclick({ delay: 900 }).then(() => page.waitForTimeout(500)));
    assert.equal((await get('/api/status')).attached, true);
    assert.match(await saving(page, () => press(page, 'Detach')), /config is restored/);
    await visit(page, '/providers');
    await press(card, 'Remove');
    await page.keyboard.press('Escape');
    assert.equal((await get('/api/providers')).providers.length, 1);
    await confirming(page, card, 'Remove');
    await shows(page, 'No provider is set up');
  },

  async settings(page) {
    await visit(page, '/');
    assert.match(await saving(page, () => page.getByRole('radio', { name: 'v2' }).click()), /new Codex sessions/);
    assert.equal((await entry(CLAUDE)).multi_agent_version, 'v2');
    await page.getByRole('checkbox', { name: 'Sync' }).check();
    await submit(page, '#delegation', { model: DEEPSEEK, effort: 'high' }, 'Save');
    const { model, effort, syncCodexSubagentDefaults } = await get('/api/injection-model');
    assert.deepEqual([model, effort, syncCodexSubagentDefaults], [DEEPSEEK, 'high', true]);
    await press(page, 'What the modes mean');
    await page.getByRole('link', { name: 'sub-agent guide' }).click();
    await page.getByRole('heading', { name: 'Sub-agents', level: 1 }).waitFor();

    await visit(page, '/models');
    await page.getByRole('radio', { name: 'v2' }).focus();
    await saving(page, () => page.keyboard.press('ArrowRight'));
    assert.equal((await entry(CLAUDE)).multi_agent_version, 'v1');
    await saving(page, () => page.locator('#models-a').getByRole('switch', { name: 'Cap context' }).click());
    await submit(page, '#context-cap', { value: '200000' }, 'Save');
    await saving(page, () => page.getByRole('switch', { name: 'Cap all' }).click());
    assert.deepEqual([(await entry(CLAUDE)).context_window, (await entry(DEEPSEEK)).context_window], [200_000, 200_000]);
    await submit(page, '#cap-of-a', { value: '150000' }, 'Save');
    await shows(page, 'In force: a 150k, d 200k.');
    await page.getByText('New combo').click();
    await submit(page, '#new-combo', { id: 'both', targets: `${CLAUDE}:2, ${DEEPSEEK}` }, 'Save combo');
    assert.equal((await get('/api/combos/both')).targets[0].weight, 2);
    await page.getByRole('searchbox').pressSequentially('gpt one');
    await page.locator('#models-a').waitFor({ state: 'detached' });
    await saving(page, () => page.getByRole('switch', { name: 'Show gpt-one' }).click());
    assert.equal((await entry('gpt-one')).visibility, 'hide');

    await saving(page, () => page.getByRole('radio', { name: 'v2' }).click());

    await visit(page, '/subagents');
    await page.getByLabel('Custom prompt').fill('Use {{model}}.');
    for (const [id, route, key] of [['#roster', 'subagent-models', 'chosen'], ['#fallback', 'subagent-model-fallback', 'models']]) {
      for (const $item of [CLAUDE, DEEPSEEK, 'gpt-5.5']) await submit(page, id, { $item }, 'Add');
      await saving(page, () => press(page.locator(id), 'Move gpt-5.5 up'));
      await saving(page, () => page.keyboard.press('Enter'));
      await confirming(page, page.locator(id), `Remove ${CLAUDE}`);
      assert.deepEqual((await get(`/api/${route}`))[key], ['gpt-5.5', DEEPSEEK]);
    }
    await page.getByText('New chain').click();
    await submit(page, '#new-chain', { $key: CLAUDE, $item: DEEPSEEK }, 'Set chain');
    assert.deepEqual((await get('/api/subagent-model-fallback')).byModel, { [CLAUDE]: [DEEPSEEK] });
    await submit(page, '#effort-caps', { subagentEffortCap: 'low' }, 'Save');
    await submit(page, '#threads', { maxConcurrentThreadsPerSession: '4' }, 'Save');
    await submit(page, '#budget', { usd: '0.5' }, 'Save');
    const saved = await Promise.all(['effort-caps', 'v2', 'subagent-budget'].map((route) => get(`/api/${route}`)));
    assert.deepEqual([saved[0].subagentEffortCap, saved[1].maxConcurrentThreadsPerSession, saved[2].usd], ['low', 4, 0.5]);
    // The prompt was typed before all those refreshes.
    await submit(page, '#guidance', {}, 'Save');
    await shows(page.locator('#preview'), `Use ${DEEPSEEK}.`);
    await page.getByText('New role').click();
    await submit(page, '#new-role', { name: 'scout', description: 'Looks', instructions: 'Look.', model: CLAUDE }, 'Save role');
  },

  async members(page, errors) {
    const statusFor = async (token) => (await fetch(`${url}/api/me`, { headers: { authorization: `Bearer ${token}` } })).status;
    const copyToken = async () => {
      await press(page, 'Copy');
      await shows(page, 'Copied.');
      await press(page, 'Dismiss');
      return page.evaluate('navigator.clipboard.readText()');
    };
    await page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
    await visit(page, '/members');
    await submit(page, '#new-member', { name: 'ada', usdPerDay: '5' }, 'Add');
    const first = await copyToken();
    const card = page.locator('#member-ada');
    await card.waitFor();
    assert.equal(await statusFor(first), 200);
    assert.match(await submit(page, '#new-member', { name: 'ada' }, 'Add'), /already/);
    assert.match(errors.pop(), /409/);

    await submit(page, '#member-ada', { models: 'd/*' }, 'Save');
    const [{ usdPerDay, models }] = (await get('/api/members')).members;
    assert.deepEqual([usdPerDay, models], [5, ['d/*']]);
    await confirming(page, card, 'New token');
    const second = await copyToken();
    assert.deepEqual([await statusFor(first), await statusFor(second)], [401, 200]);
    await visit(page, '/members');
    assert.ok(!(await page.content()).includes(second));
    await confirming(page, card, 'Remove');
    assert.equal(await statusFor(second), 401);
  },

  async liveAgents(page, errors, marker) {
    await visit(page, '/agents');
    await shows(page, 'No agent has run yet');
    writeFileSync(marker, '');
    const row = (name) => page.locator('.trace tbody').filter({ hasText: `TASK-${name}` });
    await shows(row('quick'), 'done');
    await shows(row('stuck'), DEEPSEEK);
    await row('stuck').getByRole('link', { name: 'stuck' }).click();
    assert.match(await submit(page, '#say', { text: 'Hurry.' }, 'Send note'), /Waiting/);
    await page.getByLabel('A note').fill('Half-ty');
    await page.locator('#task').selectText();
    await page.waitForTimeout(2200);
    assert.equal(await page.evaluate('getSelection().toString()'), 'TASK-stuck');
    await confirming(page, page, 'Stop');
    await shows(page.locator('#answer'), 'Stopped by the user');
    assert.equal(await page.getByLabel('A note').inputValue(), 'Half-ty');
    await shows(page, 'Its client has ended');
    await shows(page.locator('#notes'), 'not read');
    assert.equal(await page.getByText('is stopping').count(), 0);
    assert.match(await saving(page, () => press(page, 'Withdraw')), /^Withdrew a note to stuck\.$/);
    await page.getByRole('link', { name: 'Back to its session' }).click();
    await shows(row('stuck'), 'stopped');
    await shows(page, 'Active 0');
  },

  async full(page) {
    await audit(page, 'full', ['/members', '/agent?id=docs_researcher', '/agent?id=docs_researcher&show=transcript', '/request?id=1', '/models?model=scripted-deepseek/deepseek-flash']);
    await visit(page, '/requests');
    await page.getByLabel('Outcome').selectOption('budget');
    await page.locator('#log details').nth(1).waitFor({ state: 'detached' });
    await page.locator('#log summary').click();
    await shows(page, 'First content');
    await visit(page, '/agent?id=docs_researcher');
    await page.locator('#step-1 a').click();
    await page.getByRole('heading', { name: 'step 1, result' }).waitFor();
    await visit(page, '/agents');
    await page.getByRole('link', { name: 'See the request' }).first().click();
    await shows(page.locator('#request .lines'), 'failed');
  },

  async markup(page, errors, markup) {
    for (const path of [...PAGES.slice(0, -1), '/request?id=2', `/agent?id=${encodeURIComponent(markup)}`]) {
      await visit(page, path);
      assert.equal(await page.locator('#injected').count(), 0);
      assert.ok((await page.locator('main').textContent()).includes(markup), path);
    }
    assert.match((await fetch(url)).headers.get('content-security-policy'), /default-src 'none'/);
  },

  async signIn(page, errors, link) {
    await page.goto(link);
    await page.getByRole('heading', { name: 'Overview' }).waitFor();
    await shows(page.getByRole('status'), 'Live');
    await page.context().clearCookies();
    await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))");
    await shows(page, 'Your sign-in has ended');
    await page.goto('about:blank');
    await page.goto(link);
    await shows(page, 'Run ocx gui for a new link');
    assert.ok(errors.splice(0).every((error) => error.includes('401')));
  },

  async twoProxies(page, errors, first, second) {
    // A link signs in a tab that shows a page already.
    await page.goto(second);
    await page.getByRole('heading', { name: 'Overview' }).waitFor();
    await page.route(`${url}/`, (route) => route.fetch({ url: new URL(second).origin }).then((response) => route.fulfill({ response })), { times: 1 });
    await page.goto('/');
    await shows(page, 'Your sign-in has ended');
    await page.goto(first);
    await shows(page.getByRole('status'), 'Live');
    await visit(page, new URL(second).origin);
    assert.ok(errors.splice(0).every((error) => error.includes('401')));
  },
};

await withPage(url, (page, errors) => journeys[journey](page, errors, ...given));
