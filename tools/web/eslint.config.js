// Run from the repository's root, so that the patterns reach the dashboard's scripts.

import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  { files: ['crates/ocx/assets/*.js'], languageOptions: { globals: globals.browser } },
  { files: ['tools/web/*.js'], languageOptions: { globals: globals.node } },
];
