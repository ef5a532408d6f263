// Starts `wavetank debug --dap` for each debugging session.
const vscode = require("vscode");

function createDebugAdapterDescriptor(session) {
  const command = vscode.workspace.getConfiguration("wavetank").get("command");
  const cwd = session.workspaceFolder?.uri.fsPath;
  return new vscode.DebugAdapterExecutable(command, ["debug", "--dap"], { cwd });
}

exports.activate = (context) => {
  const factory = { createDebugAdapterDescriptor };
  context.subscriptions.push(vscode.debug.registerDebugAdapterDescriptorFactory("wavetank", factory));
};
