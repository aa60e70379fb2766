"""Code: ask for a function, with tests. They are run only if you pass --run-code, which runs it as you."""

import sys
from pathlib import Path

import yaml

import mstack

TASK = """Write the Python function `clamp(x, low, high)`. Reply with the code alone. It must pass:

```python
assert clamp(5, 0, 3) == 3
assert clamp(-1, 0, 3) == 0
assert clamp(2, 0, 3) == 2
```"""

config = yaml.safe_load((Path(__file__).parent.parent / "configs" / "code.yaml").read_text("utf-8"))
if "--run-code" in sys.argv:
    config["routes"]["code"]["verifiers"].append("python_tests")
stack = mstack.Stack(config)

result = stack.answer(TASK)
print(result.text, result.reason, " > ".join(event.move for event in result.trace), sep="\n")
for step in result.steps:
    print(f"  {step.by}: {step.rationale}")

invented = "```python\nfrom math import clamp\n```"
print(stack.check(invented, query=TASK).reason)
