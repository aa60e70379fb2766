"""The APIs that a program may call a model through. The core knows only OpenAI's chat completions."""

from mstack.integrations.dialects.base import Dialect
from mstack.integrations.dialects.chat import ChatCompletions
from mstack.integrations.dialects.messages import Messages
from mstack.integrations.dialects.responses import Responses

__all__ = ["CHAT", "MESSAGES", "RESPONSES", "Dialect"]

CHAT: Dialect = ChatCompletions()
RESPONSES: Dialect = Responses()
MESSAGES: Dialect = Messages()
