// `cargo xtask test debug` installs ESLint and runs it.
const globals = require("globals");
const { recommended } = require("@eslint/js").configs;

module.exports = [
  { ignores: ["target/"] },
  { ...recommended, languageOptions: { sourceType: "commonjs", globals: globals.node } },
  { files: ["crates/**/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
];
