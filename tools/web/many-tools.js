// An MCP server with 130 tools. Each takes a few described arguments, as real ones do.
import { createInterface } from 'node:readline';

const field = (name) => [name, { type: 'string', description: `The ${name} of the record to use.` }];
const tools = Array.from({ length: 130 }, (_, number) => ({
  name: `lookup_${number}`,
  description: `Looks up one record in the register called shelf${number}, and returns its fields.`,
  inputSchema: { type: 'object', properties: Object.fromEntries(['id', 'owner', 'date'].map(field)) },
}));

function answer({ method, params }) {
  if (method === 'initialize') {
    const serverInfo = { name: 'registers', version: '1' };
    return { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo };
  }
  if (method === 'tools/list') return { tools };
  if (method === 'tools/call') return { content: [{ type: 'text', text: `RAN-${params.name}` }] };
}

for await (const line of createInterface({ input: process.stdin })) {
  const message = JSON.parse(line);
  if (message.id !== undefined) {
    const result = answer(message);
    const error = result ? undefined : { code: -32601, message: 'No such method' };
    console.log(JSON.stringify({ jsonrpc: '2.0', id: message.id, result, error }));
  }
}
