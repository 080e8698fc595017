// Talks to teams with OpenAI's own client. The arguments are the base URL and the token.

import OpenAI from "openai";

const client = new OpenAI({ baseURL: process.argv[2], apiKey: process.argv[3] });
/** @type {OpenAI.ChatCompletionMessageParam[]} */
const messages = [];

/**
 * @param {string} content
 * @param {boolean} isStreamed
 */
async function say(content, isStreamed) {
  messages.push({ role: "user", content });
  const request = { model: "desk", messages };
  const reply = isStreamed
    ? await client.chat.completions.stream(request).finalChatCompletion()
    : await client.chat.completions.create(request);
  const answer = reply.choices[0]?.message.content ?? "";
  messages.push({ role: "assistant", content: answer });
  console.log(answer);
}

console.log((await client.models.list()).data.map((model) => model.id).join());
await say("I live in Zurich.", false);
await say("Where?", true);
await say("Ask me.", false);
await say("Blue", true);

const endless = await client.chat.completions.create({
  model: "panel",
  messages: [{ role: "user", content: "Never finish." }],
  stream: true,
});
for await (const chunk of endless) {
  const text = chunk.choices[0]?.delta.content;
  if (text) {
    console.log(text.slice(0, 2));
    break;
  }
}
