// Talks to the canned model through the official SDKs. They take their base URLs from the environment, as a
// customer's unchanged program would.
import assert from "node:assert/strict";

import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

assert.ok(process.env.OPENAI_BASE_URL && process.env.ANTHROPIC_BASE_URL, "set both base URLs");
const openai = new OpenAI();
const anthropic = new Anthropic();
const model = "canned";
const parameters = { type: "object", properties: { a: { type: "number" }, b: { type: "number" } } };

// Each answers a call of the tool with "3", and returns what the model called and said.
async function completions(prompt, stream) {
  const messages = [{ role: "user", content: prompt }];
  const params = { model, n: 2, messages, tools: [{ type: "function", function: { name: "add", parameters } }] };
  for (let said = ""; ; ) {
    const api = openai.chat.completions;
    const { message } = (await (stream ? api.stream(params).finalChatCompletion() : api.create(params))).choices[1];
    const call = message.tool_calls?.[0];
    if (!call) return said + message.content;
    said += `${call.function.name}(${call.function.arguments}) `;
    messages.push(message, { role: "tool", tool_call_id: call.id, content: "3" });
  }
}

async function responses(prompt, stream) {
  const input = [{ role: "user", content: prompt }];
  const params = { model, instructions: "Be brief.", input, tools: [{ type: "function", name: "add", parameters }] };
  for (let said = ""; ; ) {
    const [item] = (await (stream ? openai.responses.stream(params).finalResponse() : openai.responses.create(params))).output;
    if (item.type !== "function_call") return said + item.content[0].text;
    said += `${item.name}(${item.arguments}) `;
    input.push(item, { type: "function_call_output", call_id: item.call_id, output: "3" });
  }
}

async function messages(prompt, stream) {
  const history = [{ role: "user", content: prompt }];
  const params = { model, max_tokens: 100, system: "Be brief.", messages: history, tools: [{ name: "add", input_schema: parameters }] };
  for (let said = ""; ; ) {
    const { content } = await (stream ? anthropic.messages.stream(params).finalMessage() : anthropic.messages.create(params));
    const [block] = content;
    if (block.type !== "tool_use") return said + block.text;
    said += `${block.name}(${JSON.stringify(block.input)}) `;
    history.push({ role: "assistant", content }, { role: "user", content: [{ type: "tool_result", tool_use_id: block.id, content: "3" }] });
  }
}

const text = "Héllo 🌍, this text is long enough to leave in several spans.";
for (const [chat, APIError] of [[completions, OpenAI.APIError], [responses, OpenAI.APIError], [messages, Anthropic.APIError]]) {
  for (const stream of [false, true]) {
    assert.equal(await chat(`Say: ${text}`, stream), text);
    assert.equal(await chat('Call add: {"a":1,"b":2}', stream), 'add({"a":1,"b":2}) The tool said: 3');
    for (const [prompt, on] of [["swordfish", "prompt"], [`Say backwards: hsifdrows ${text}`, "reply"]]) {
      await assert.rejects(chat(prompt, stream), (error) => error instanceof APIError && error.message.includes(`blocked the ${on}`));
    }
  }
}
assert.equal((await openai.models.list()).data[0].id, model);
assert.equal((await anthropic.models.list()).data[0].display_name, model);
