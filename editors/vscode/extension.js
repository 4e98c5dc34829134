// Tells VS Code how to start `ilrun dap`, and what F5 does where there is no launch.json.
const vscode = require('vscode');

exports.activate = context => context.subscriptions.push(
    vscode.debug.registerDebugAdapterDescriptorFactory('ilrun', {
        createDebugAdapterDescriptor: session => new vscode.DebugAdapterExecutable(
            vscode.workspace.getConfiguration('ilrun').get('path'), ['dap'], { cwd: session.workspaceFolder?.uri.fsPath }),
    }),
    vscode.debug.registerDebugConfigurationProvider('ilrun', {
        resolveDebugConfiguration: (_, given) =>
            given.request ? given : { ...given, type: 'ilrun', request: 'launch', name: 'This file', program: '${file}' },
    }));
