export PATH := $(CURDIR)/.venv/bin:$(PATH):/usr/sbin:/sbin
export LC_ALL := C.UTF-8

# What .venv is made with, if not python3.
PYTHON =

# Most tests wait on an engine or a deadline, so more workers than cores pay.
WORKERS = 4
SHARE = 1
SAMPLE = 1
CASES = 1
PYTEST = -m pytest --quiet --dist loadgroup --numprocesses $(WORKERS)
READY = @.venv/bin/python -m tests.support.ready

# What an engine, a Python or an SDK can change. The tests that start Ansible are marked `versions`.
integration = $(patsubst %,tests/integration/test_%.py,$(1))
workloads = $(patsubst %,tests/workloads/test_%.py,$(1))
IN_PROCESS = $(call integration,helpers exec transfer job)
ROOT_TESTS = $(call integration,writable_system hostile_root setup step_image untrusted_image)
PROXY_TESTS = $(call workloads,allow credentials git)
TOOLCHAIN_TESTS = $(call workloads,compilers packages tools)
PIPELINE_TESTS = $(call integration,pipeline pipeline_event pipeline_faults pipeline_includes pipeline_jobs pipeline_runner)
ENGINE_TESTS = $(PROXY_TESTS) $(call workloads,packages services) $(IN_PROCESS) tests/conformance \
	$(call integration,create pull concurrency engine_differences overlap real_limits scripts inside ordinary_jobs artifacts caches reading_failures disk host_leaks) \
	$(ROOT_TESTS)

# These wait for ssh, an install, a filling disk or many containers, so `make test` leaves them to `make test-slow`.
SLOW_TESTS = $(call integration,awx disk_watch fleet install manual released what_a_person_sees) $(PIPELINE_TESTS) $(ROOT_TESTS)

.PHONY: demo test lint test-slow test-roles test-workloads test-toolchains test-docker test-matrix test-podman test-docker28 test-docker28-containerd test-docker28-userns test-podman5 test-tls test-gvisor test-containerfile test-oldest test-newest test-campaign test-hosts bench bench-quick tools

demo:
	@dev/venv .cache/venv-demo dev/requirements/base.txt
	@exec .cache/venv-demo/bin/python -m dev.demo

test: lint
	$(READY) engine test
	.venv/bin/python $(PYTEST) --cases $(CASES) tests/unit tests/conformance tests/integration $(addprefix --ignore=,$(SLOW_TESTS))

test-slow: tools
	$(READY) engine test
	.venv/bin/python $(PYTEST) --cases $(CASES) $(SLOW_TESTS)

test-roles: tools
	$(READY) engine test roles
	.venv/bin/python $(PYTEST) --cases $(CASES) tests/roles

test-workloads: tools
	$(READY) engine test workloads mirror browser
	.venv/bin/python $(PYTEST) --cases $(CASES) tests/workloads $(addprefix --ignore=,$(TOOLCHAIN_TESTS))

test-toolchains: tools
	$(READY) engine test workloads mirror compilers
	.venv/bin/python $(PYTEST) $(TOOLCHAIN_TESTS)

test-docker: tools
	$(READY) engine test workloads mirror docker
	.venv/bin/python $(PYTEST) --engine=userns --cases $(CASES) --sample $(SAMPLE) $(addprefix --inner=,$(INNER)) tests/docker

lint: tools
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	MYPYPATH=plugins:roles/sandbox_reaper/files .venv/bin/mypy --cache-dir .mypy_cache/roles $(wildcard roles/*/files/*.py)
	.venv/bin/python dev/sync_returns.py --check
	.venv/bin/ansible-lint --offline </dev/null 2>&1
	dev/sanity </dev/null 2>&1

test-matrix: test-podman test-docker28 test-docker28-containerd test-docker28-userns test-podman5 test-tls test-gvisor test-containerfile test-oldest test-newest

test-podman: tools
	$(READY) engine test workloads mirror matrix
	.venv/bin/python $(PYTEST) --engine=podman --share $(SHARE) $(ENGINE_TESTS)

test-docker28 test-docker28-containerd test-podman5: test-%: tools
	$(READY) engine test workloads mirror
	@.venv/bin/python -m tests.support.current_engines $(*:-containerd=)
	.venv/bin/python $(PYTEST) --engine=$* --share $(SHARE) $(ENGINE_TESTS)

test-docker28-userns: tools
	$(READY) engine test workloads mirror docker
	.venv/bin/python $(PYTEST) --engine=docker28-userns --inner=sid --share $(SHARE) $(PIPELINE_TESTS) tests/docker \
		--ignore=tests/docker/test_campaign.py

test-tls: tools
	$(READY) engine test
	.venv/bin/python $(PYTEST) --engine=tls --share $(SHARE) $(IN_PROCESS) tests/matrix/test_tls.py

test-gvisor: tools
	$(READY) engine matrix
	.venv/bin/python -m pytest --quiet tests/matrix/test_gvisor.py

test-containerfile: tools
	$(READY) engine test workloads containerfile
	.venv/bin/python $(PYTEST) --numprocesses 2 --containerfile $(PROXY_TESTS)

test-oldest: tools
	$(READY) engine test roles
	@python=$$(dev/python 3.12 3.10 3.11) && dev/venv .cache/venv-oldest-controller dev/requirements/oldest-controller.txt "$$python"
	@python=$$(dev/python 3.9) && dev/venv .cache/venv-oldest-host dev/requirements/oldest-host.txt "$$python"
	.cache/venv-oldest-host/bin/python $(PYTEST) --ansible-bin=.cache/venv-oldest-controller/bin -m versions --share $(SHARE)

test-newest: tools
	$(READY) engine test roles
	@python=$$(dev/python 3.13) && dev/venv .cache/venv-newest dev/requirements/newest.txt "$$python"
	.cache/venv-newest/bin/python $(PYTEST) -m versions --share $(SHARE)

test-campaign: tools
	$(READY) engine test
	.venv/bin/python $(PYTEST) --dist worksteal tests/campaign --sample $(SAMPLE) --share $(SHARE)

# Each worker has a guest of its own, with one emulated processor.
test-hosts: tools
	$(READY) hosts
	.venv/bin/python $(PYTEST) --numprocesses 2 tests/hosts $(addprefix --host=,$(HOSTS))

bench:
	@dev/venv .cache/venv-bench dev/requirements/bench.txt
	@PYTHONPATH=.collections exec .cache/venv-bench/bin/python -m dev.bench $(ROWS)

bench-quick:
	@$(MAKE) --no-print-directory bench ROWS="--quick $(ROWS)"

tools:
	@dev/venv .venv dev/requirements/test.txt $(PYTHON)
	@ln -sf ../../dev/molecule .venv/bin/molecule
