import js from "@eslint/js";
import globals from "globals";
import ts from "typescript-eslint";

export default [
  { ignores: ["target/", "book/book/", "**/dist/", "**/generated/", "**/public/", "**/console/console.js"] },
  js.configs.recommended,
  ...ts.configs.recommended,
  { files: ["**/*.js"], languageOptions: { globals: globals.node } },
  { files: ["tests/js/*browser*.js"], languageOptions: { globals: { ...globals.browser, freeexile: "readonly" } } },
];
