"""MetaBench: five systems on the same questions at equal tokens. docs/bench.md gives the method."""
