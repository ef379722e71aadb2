// A Chromium page that fails on any console error, and an audit of every dashboard page.

import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import axe from 'axe-core';
import { chromium } from 'playwright-core';

export const PAGES = ['/', '/agents', '/projects', '/providers', '/models', '/subagents', '/requests', '/usage', '/settings', '/guide'];
const LOOKS = [['light', 1360], ['dark', 1360], ['light', 390]];

export async function withPage(baseURL, steps) {
  const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, 'chromium')).find(existsSync);
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? onPath });
  try {
    const page = await browser.newPage({ baseURL, viewport: { width: 1360, height: 800 } });
    const errors = [];
    page.on('console', (message) => message.type() === 'error' && errors.push(message.text()));
    page.on('pageerror', (error) => errors.push(error.message));
    page.on('request', (request) => new URL(request.url()).hostname === new URL(baseURL).hostname || errors.push(`left the host: ${request.url()}`));
    await steps(page, errors);
    assert.deepEqual(errors, []);
  } finally {
    await browser.close();
  }
}

export async function visit(page, path) {
  await page.goto(path);
  await page.getByRole('status').filter({ hasText: 'Live' }).waitFor();
}

/** With SCREENSHOTS set to a folder, each page is saved there too. */
export async function audit(page, name, more = [], usual = PAGES) {
  for (const path of [...usual, ...more]) {
    await visit(page, path);
    await page.evaluate(axe.source);
    await page.locator('details').evaluateAll((all) => all.slice(0, 2).forEach((details) => (details.open = true)));
    for (const [colorScheme, width] of LOOKS) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 800 });
      const look = `${name}-${path.slice(1).replace(/\W.*?(\w*)$/, '-$1') || 'overview'}-${colorScheme}-${width}`;
      if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${look}.png`), fullPage: true });
      const { violations } = await page.evaluate('axe.run({ resultTypes: ["violations"], preload: false })');
      const serious = violations.filter(({ impact }) => impact === 'serious' || impact === 'critical');
      assert.deepEqual(serious.map(({ id, nodes }) => `${look}: ${id} at ${nodes[0].html}`), []);
      assert.equal(await page.evaluate('document.documentElement.scrollWidth'), width, `${look} scrolls sideways`);
    }
  }
}
