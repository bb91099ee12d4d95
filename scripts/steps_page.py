"""Print docs/steps.md from the steps' declarations."""

import inspect
import json

from outerfold.methods.registry import plugins, steps

INTRODUCTION = """# Steps

<!-- Written by `make docs` from the declarations in methods/. Edit those. -->

A spec names a step as `name` or `{name: {parameter: value}}`. In Python, each is a class in `outerfold.methods`:
see [Python](python.md). Where a step departs from its paper, [Papers](papers.md) says how.
"""
STAGES = {
    "preprocess": "`preprocess`",
    "select": "`select`",
    "augment": "`augment`",
    "model": "`model`",
    "simulate": "`data.simulate`",
}


def page() -> str:
    lines = [INTRODUCTION]
    for stage, heading in STAGES.items():
        lines.append(f"## {heading}\n")
        for name, step in sorted(steps().items()):
            if step.stage != stage or name in plugins():
                continue
            lines.append(f"### `{name}` ({step.__name__})\n\n{inspect.getdoc(step)}\n")
            if parameters := step.parameters():
                lines.append("| Parameter | Default | Meaning |\n|---|---|---|")
                for parameter in parameters.values():
                    default = "required" if parameter.required else f"`{json.dumps(parameter.default)}`"
                    options = _options(parameter.adapter.json_schema())
                    lines.append(f"| `{parameter.name}` | {default} | {parameter.help}{options} |")
                lines.append("")
    return "\n".join(lines)


def _options(schema: dict) -> str:
    values = schema.get("items", schema).get("enum", [])
    return f" ({', '.join(f'`{value}`' for value in values)})" if values else ""


if __name__ == "__main__":
    print(page(), end="")
