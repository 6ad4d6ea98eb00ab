// Starts `minitir server` and connects it to Python files. All the features are the server's.

const fs = require("fs");
const path = require("path");
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

const PROGRAM = process.platform === "win32" ? "minitir.exe" : "minitir";
const SCRIPTS = process.platform === "win32" ? "Scripts" : "bin";

let client;
let lastRestart = Promise.resolve();

async function pythonEnvironments() {
  const python = vscode.extensions.getExtension("ms-python.python");
  return python && (await python.activate())?.environments;
}

async function findProgram() {
  const folder = vscode.workspace.workspaceFolders?.[0]?.uri;
  const configured = vscode.workspace.getConfiguration("minitir").get("path");
  if (configured) {
    return configured.replace("${workspaceFolder}", () => folder?.fsPath ?? ".");
  }
  const interpreter = (await pythonEnvironments())?.getActiveEnvironmentPath(folder)?.path;
  const folders = [
    // The Python extension gives an interpreter, or the folder of an environment.
    ...(interpreter ? [path.dirname(interpreter), path.join(interpreter, SCRIPTS)] : []),
    ...(interpreter ? [path.join(path.dirname(interpreter), SCRIPTS)] : []),
    ...(folder ? [path.join(folder.fsPath, ".venv", SCRIPTS)] : []),
  ];
  const candidates = folders.filter((each) => path.isAbsolute(each)).map((each) => path.join(each, PROGRAM));
  return candidates.find((each) => fs.existsSync(each)) ?? PROGRAM;
}

async function stop() {
  const old = client;
  client = undefined;
  if (old?.isRunning()) {
    await old.stop();
  }
}

async function start(outputChannel) {
  const command = await findProgram();
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "python" }));
  client = new LanguageClient("minitir", "minitir", { command, args: ["server"] }, { documentSelector, outputChannel });
  try {
    await client.start();
  } catch {
    vscode.window.showErrorMessage(
      `Cannot start "${command} server". Install minitir in the selected Python environment, or set minitir.path.`,
    );
  }
}

async function activate(context) {
  const output = vscode.window.createOutputChannel("minitir");
  const note = (error) => output.appendLine(String(error));
  // One after another, or two restarts in quick succession would leave two servers running.
  const restart = () => (lastRestart = lastRestart.then(stop).catch(note).then(() => start(output)).catch(note));

  context.subscriptions.push(
    output,
    vscode.commands.registerCommand("minitir.restart", restart),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("minitir.path") && restart()),
  );
  const environments = await pythonEnvironments();
  if (environments) {
    context.subscriptions.push(environments.onDidChangeActiveEnvironmentPath(restart));
  }
  await restart();
}

module.exports = { activate, deactivate: () => lastRestart.then(stop) };
