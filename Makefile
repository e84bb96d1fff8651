PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/pip install --quiet --disable-pip-version-check
WORKERS ?= 4
PORT ?= 8000
VM ?= .vm
GPU_CATALOGUE := gpu_client/locale/es/LC_MESSAGES/gpu

.PHONY: demo run install install-ldap install-dev test test-vm lint messages requirements

demo: install  ## A simulated cluster, kept in .demo/
	PORTAL_DATA_DIR="$${PORTAL_DATA_DIR:-.demo}" exec $(BIN)/cluster-portal serve --demo --open --port $(PORT)

run: install  ## The portal, for real hardware
	exec $(BIN)/cluster-portal serve --open --port $(PORT)

install: $(VENV)/installed

install-ldap: install  ## The LDAP extra (needs gcc, and OpenLDAP's and SASL's headers)
	$(INSTALL) -r requirements-ldap.txt

install-dev: $(VENV)/installed-dev

test: install-dev  ## ARGS="-m 'not slow'" leaves out servers and browsers
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder $(ARGS)

test-vm: install-dev $(VM)/disk  ## The units, Docker and a reboot, in a Debian VM (needs root)
	NODE_VM=$(VM) $(BIN)/pytest tests/vm --verbose $(ARGS)

lint: install-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/django-admin makemigrations --check --dry-run --settings tests.settings

messages: install  ## Refresh and compile the Spanish catalogues (needs gettext)
	$(BIN)/django-admin makemessages --settings tests.settings --locale es --no-location \
		--no-obsolete --no-wrap --ignore tests --ignore docs --ignore gpu_client
	sed -i '/^"POT-Creation-Date/d' cluster_portal/locale/es/LC_MESSAGES/django.po
	msgfmt --check-format -o cluster_portal/locale/es/LC_MESSAGES/django.mo \
		cluster_portal/locale/es/LC_MESSAGES/django.po
	find gpu_client -name '*.py' | LC_ALL=C sort | \
		xargs xgettext --output - --no-location --from-code UTF-8 --keyword=gettext_noop | \
		msgmerge --quiet --no-fuzzy-matching $(GPU_CATALOGUE).po - | \
		msgattrib --no-obsolete --no-wrap --output $(GPU_CATALOGUE).po
	sed -i '/^"POT-Creation-Date/d' $(GPU_CATALOGUE).po
	msgfmt --check-format -o $(GPU_CATALOGUE).mo $(GPU_CATALOGUE).po

requirements:  ## Pin the dependencies again (needs uv)
	uv pip compile -q --universal --python-version 3.11 --no-header pyproject.toml -o requirements.txt
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml \
		--extra dev -c requirements.txt -o requirements-dev.txt
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml \
		--extra ldap -c requirements.txt -o requirements-ldap.txt

$(VM)/disk: tests/vm/node-vm pyproject.toml requirements.txt | $(VENV)/installed
	PIP=$(BIN)/pip tests/vm/node-vm build $(VM)

$(VENV)/installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "This needs Python 3.11 or later: name one, as in PYTHON=python3.11" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) -r requirements.txt -e .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed requirements-dev.txt
	$(INSTALL) -r requirements-dev.txt
	touch $@
