"""Runs the official SDKs through ocx, with strict validation: check.py URL TOKEN MODEL.

The provider answers "Use tools" with reasoning and two calls, "Fail" with 429, and else with JSON.
"""

import json
import sys

import anthropic
import openai
import pydantic

url, token, model = sys.argv[1:]
options = {"api_key": token, "max_retries": 0, "_strict_response_validation": True}
gpt = openai.OpenAI(base_url=f"{url}/v1", **options)
claude = anthropic.Anthropic(base_url=url, **options)

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
CITIES = [{"city": "Oslo"}, {"city": "Lima"}]
ANSWER = '{"degrees": 21}'


class Weather(pydantic.BaseModel):
    degrees: int


def user(content):
    return {"role": "user", "content": content}


def expect_rate_limit(sdk, call):
    try:
        call()
    except sdk.RateLimitError as error:
        assert "slow down" in error.message, error.message
    else:
        raise AssertionError("no error")


def messages(stream):
    def ask(history):
        tools = [{"name": "weather", "input_schema": SCHEMA}]
        request = {"model": model, "max_tokens": 4000, "messages": history, "tools": tools}
        if not stream:
            return claude.messages.create(**request)
        with claude.messages.stream(**request) as events:
            return events.get_final_message()

    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    history = [user([{"type": "text", "text": "Use tools"}, image])]
    first = ask(history)
    calls = [block for block in first.content if block.type == "tool_use"]
    assert [call.input for call in calls] == CITIES and first.stop_reason == "tool_use", first
    assert first.content[0].thinking == "Hm.", first
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "21"} for call in calls]
    last = ask([*history, {"role": "assistant", "content": first.content}, user(results)])
    assert (last.content[-1].text, last.stop_reason) == (ANSWER, "end_turn"), last
    usage = last.usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (600, 400, 50)
    expect_rate_limit(anthropic, lambda: ask([user("Fail")]))


def chat(stream):
    def ask(history):
        function = {"name": "weather", "parameters": SCHEMA, "strict": True}
        request = {"model": model, "messages": history, "tools": [{"type": "function", "function": function}]}
        if not stream:
            return gpt.chat.completions.create(**request)
        with gpt.chat.completions.stream(stream_options={"include_usage": True}, **request) as events:
            return events.get_final_completion()

    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    history = [{"role": "system", "content": "Be brief."}, user([{"type": "text", "text": "Use tools"}, image])]
    first = ask(history).choices[0]
    calls = first.message.tool_calls
    assert [json.loads(call.function.arguments) for call in calls] == CITIES, first
    assert (first.finish_reason, first.message.reasoning_content) == ("tool_calls", "Hm."), first
    results = [{"role": "tool", "tool_call_id": call.id, "content": "21"} for call in calls]
    last = ask([*history, first.message, *results])
    assert (last.choices[0].message.content, last.choices[0].finish_reason) == (ANSWER, "stop"), last
    assert (last.usage.prompt_tokens, last.usage.completion_tokens) == (1000, 50), last
    expect_rate_limit(openai, lambda: ask([user("Fail")]))


def responses(stream):
    def ask(history):
        tools = [{"type": "function", "name": "weather", "parameters": SCHEMA, "strict": False}]
        request = {"model": model, "input": history, "tools": tools}
        if not stream:
            return gpt.responses.create(**request)
        with gpt.responses.stream(**request) as events:
            return events.get_final_response()

    image = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
    history = [user([{"type": "input_text", "text": "Use tools"}, image])]
    first = ask(history)
    calls = [item for item in first.output if item.type == "function_call"]
    assert [json.loads(call.arguments) for call in calls] == CITIES, first
    results = [{"type": "function_call_output", "call_id": call.call_id, "output": "21"} for call in calls]
    last = ask([*history, *first.output, *results])
    assert (last.output_text, last.usage.total_tokens) == (ANSWER, 1050), last
    expect_rate_limit(openai, lambda: ask([user("Fail")]))


for protocol in (messages, chat, responses):
    protocol(stream=False)
    protocol(stream=True)

question = {"model": model, "messages": [user("How warm?")]}
assert gpt.chat.completions.parse(response_format=Weather, **question).choices[0].message.parsed.degrees == 21
assert claude.messages.parse(output_format=Weather, max_tokens=100, **question).parsed_output.degrees == 21
assert gpt.responses.parse(model=model, input="How warm?", text_format=Weather).output_parsed.degrees == 21
assert claude.messages.count_tokens(**question).input_tokens > 0
for sdk in (gpt, claude):
    assert model in [listed.id for listed in sdk.models.list()]
    assert sdk.models.retrieve(model).id == model
