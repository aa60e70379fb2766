"""MetaBench: five systems on the same questions at equal tokens. docs/reference/bench.md gives the method."""
