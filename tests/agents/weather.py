"""A tool-using agent for each provider's official client. It has no dependency on Mira."""

import json
import sys

CLIENT, MODEL, QUESTION = sys.argv[1:]
CITY_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


def get_temperature(city):
    return f"-3 degrees in {city}"


def run_openai_agent():
    from openai import AzureOpenAI, OpenAI

    client = AzureOpenAI(api_version="2024-10-21") if CLIENT == "azure" else OpenAI()
    messages = [{"role": "user", "content": QUESTION}]
    tools = [{"type": "function", "function": {"name": "temperature", "parameters": CITY_SCHEMA}}]
    message = client.chat.completions.create(model=MODEL, messages=messages, tools=tools).choices[0].message
    call = message.tool_calls[0]
    result = get_temperature(**json.loads(call.function.arguments))
    messages += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]
    stream = client.chat.completions.create(model=MODEL, messages=messages, tools=tools, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream)


def run_anthropic_agent():
    from anthropic import Anthropic

    client = Anthropic()
    messages = [{"role": "user", "content": QUESTION}]
    options = {
        "model": MODEL,
        "max_tokens": 100,
        "tools": [{"name": "temperature", "input_schema": CITY_SCHEMA}],
    }
    with client.messages.stream(messages=messages, **options) as stream:
        content = stream.get_final_message().content
    result = {
        "type": "tool_result",
        "tool_use_id": content[0].id,
        "content": get_temperature(**content[0].input),
    }
    messages += [
        {"role": "assistant", "content": content},
        {"role": "user", "content": [result]},
    ]
    return client.messages.create(messages=messages, **options).content[0].text


def run_gemini_agent():
    from google import genai

    client = genai.Client()
    declaration = {"name": "temperature", "parameters_json_schema": CITY_SCHEMA}
    chat = client.chats.create(model=MODEL, config={"tools": [{"function_declarations": [declaration]}]})
    call = chat.send_message(QUESTION).function_calls[0]
    result = genai.types.Part.from_function_response(name=call.name, response={"output": get_temperature(**call.args)})
    return "".join(chunk.text or "" for chunk in chat.send_message_stream(result))


def run_interactions_agent():
    from google import genai

    client = genai.Client()
    options = {"model": MODEL, "tools": [{"type": "function", "name": "temperature", "parameters": CITY_SCHEMA}]}
    first = client.interactions.create(input=QUESTION, **options)
    call = first.steps[-1]
    result = {"type": "function_result", "call_id": call.id, "result": get_temperature(**call.arguments)}
    stream = client.interactions.create(input=[result], previous_interaction_id=first.id, stream=True, **options)
    return "".join(event.delta.text for event in stream if event.event_type == "step.delta")


AGENTS = {
    "openai": run_openai_agent,
    "azure": run_openai_agent,
    "anthropic": run_anthropic_agent,
    "gemini": run_interactions_agent if MODEL == "interactions" else run_gemini_agent,
}
print(AGENTS[CLIENT]())
