"""Alembic runs this file."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="mstack_revision")
context.run_migrations()
