export PATH := $(CURDIR)/.venv/bin:$(PATH):/usr/sbin:/sbin
export LC_ALL := C.UTF-8

# Most tests wait on an engine or a deadline, so more workers than cores pay.
PYTEST = .venv/bin/pytest --numprocesses 3 --dist worksteal --quiet

.PHONY: demo test lint tools

demo:
	@dev/venv .cache/venv-demo dev/requirements/base.txt
	@exec .cache/venv-demo/bin/python -m dev.demo

test: lint
	@.venv/bin/python -m tests.support.ready engine test
	$(PYTEST)

lint: tools
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/ansible-lint --offline </dev/null 2>&1

tools:
	@dev/venv .venv dev/requirements/test.txt
