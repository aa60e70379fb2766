from mstack.cli import run

run()
