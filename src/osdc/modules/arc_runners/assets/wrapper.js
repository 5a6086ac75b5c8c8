// Runs the real container hook. Around a step it refuses an environment that holds an API
// error in place of a value, and says afterwards whether the step failed or was cancelled.
"use strict";

const { spawn } = require("child_process");
const fs = require("fs");

const STEP_COMMANDS = ["run_script_step", "run_container_step"];
const SIGNAL_EXIT_CODES = { SIGINT: 130, SIGTERM: 143 };
const SHORTEST_ERROR_BODY = 30;
// These hold whole event payloads, where anyone may have quoted an error.
const EXEMPT =
  /^(GITHUB_EVENT(_PATH)?|(GITHUB|RUNNER|STEPS|NEEDS|INPUTS|MATRIX|STRATEGY|ENV|VARS|JOB)_CONTEXT)$/;
const ERROR_BODIES = [
  [/"message"\s*:\s*"[^"]*rate limit|^\s*API rate limit exceeded/i, "a GitHub rate limit error"],
  [/"message"\s*:\s*"Bad credentials"/, "a GitHub credentials error"],
  [/"message"\s*:\s*"Not Found"/, "a GitHub not-found error"],
  [/"documentation_url"\s*:\s*"https:\/\/(docs|developer)\.github\.com/, "a GitHub API error"],
  [/^\s*<(!doctype html|html)/i, "an HTML page"],
];

function annotate(level, message) {
  const escaped = message.replace(/%/g, "%25").replace(/\r/g, "%0D").replace(/\n/g, "%0A");
  fs.writeSync(1, `::${level}::[OSDC] ${escaped}\n`);
}

function stepOf(input) {
  try {
    const request = JSON.parse(input);
    return STEP_COMMANDS.includes(request.command) ? request : null;
  } catch {
    return null;
  }
}

// Names the variable and the kind of fault, never the value, which may hold a secret.
function faultsOf(step) {
  return Object.entries(step.args?.environmentVariables ?? {}).flatMap(([name, value]) => {
    if (typeof value !== "string" || value.length < SHORTEST_ERROR_BODY || EXEMPT.test(name)) return [];
    const found = ERROR_BODIES.find(([pattern]) => pattern.test(value));
    return found ? [`${name} holds ${found[1]} instead of a value. Check the step that set it.`] : [];
  });
}

function runHook(input, isStep) {
  const hook = spawn(process.execPath, [process.env.OSDC_REAL_HOOKS], {
    stdio: ["pipe", "inherit", "inherit"],
  });
  for (const signal of Object.keys(SIGNAL_EXIT_CODES)) process.on(signal, () => hook.kill(signal));
  hook.stdin.on("error", () => {}); // A hook that ends before reading reports through its exit code.
  hook.stdin.end(input);
  hook.on("close", (code, signal) => {
    const exitCode = signal ? (SIGNAL_EXIT_CODES[signal] ?? 128) : code;
    if (isStep && (signal || Object.values(SIGNAL_EXIT_CODES).includes(code))) {
      annotate("error", `The step was cancelled (${signal ?? `exit code ${code}`}).`);
    } else if (isStep && code !== 0) {
      annotate("error", `The step's script failed with exit code ${code}.`);
    }
    process.exit(exitCode);
  });
}

function main(input) {
  let step = null;
  let faults = [];
  try {
    step = stepOf(input);
    faults = step ? faultsOf(step) : [];
  } catch (error) {
    annotate("warning", `The environment was not checked: ${error.name}`);
  }
  faults.forEach((fault) => annotate("error", fault));
  if (faults.length > 0) process.exit(1);
  runHook(input, step !== null);
}

const chunks = [];
process.stdin.on("data", (chunk) => chunks.push(chunk)).on("end", () => main(Buffer.concat(chunks)));
