# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The options of every module, and readers that several modules share."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from ansible.module_utils.errors import AnsibleFallbackNotFound

from .._runner.endpoint import DEFAULT_HOST, Endpoint
from .._values import scalars
from .._values.errors import BadInput
from .._values.labels import DEFAULT_PREFIX

Params = Mapping[str, Any]
Spec = dict[str, dict[str, Any]]


def _from_env(variable: str, file: str | None = None) -> tuple[Callable[[], str], list[str]]:
    """As for the docker command, an empty variable is an unset one."""

    def fallback() -> str:
        value = os.environ.get(variable)
        if not value:
            raise AnsibleFallbackNotFound
        return os.path.join(value, file) if file else value

    return fallback, []


COMMON: Spec = {
    "label_prefix": {"type": "str", "default": DEFAULT_PREFIX},
    "api_timeout": {"type": "raw", "default": "60s"},
    "docker_host": {
        "type": "str",
        "default": DEFAULT_HOST,
        "fallback": _from_env("DOCKER_HOST"),
        "aliases": ["docker_url"],
    },
    "api_version": {
        "type": "str",
        "default": "auto",
        "fallback": _from_env("DOCKER_API_VERSION"),
        "aliases": ["docker_api_version"],
    },
    "tls": {"type": "bool", "default": False, "fallback": _from_env("DOCKER_TLS")},
    "validate_certs": {
        "type": "bool",
        "default": False,
        "fallback": _from_env("DOCKER_TLS_VERIFY"),
        "aliases": ["tls_verify"],
    },
    "ca_path": {
        "type": "path",
        "fallback": _from_env("DOCKER_CERT_PATH", "ca.pem"),
        "aliases": ["ca_cert", "tls_ca_cert", "cacert_path"],
    },
    "client_cert": {
        "type": "path",
        "fallback": _from_env("DOCKER_CERT_PATH", "cert.pem"),
        "aliases": ["tls_client_cert", "cert_path"],
    },
    "client_key": {
        "type": "path",
        "fallback": _from_env("DOCKER_CERT_PATH", "key.pem"),
        "aliases": ["tls_client_key", "key_path"],
        "no_log": False,
    },
}

NAME: Spec = {"name": {"type": "raw", "required": True}}


def endpoint(params: Params) -> Endpoint:
    tls = {key: params[key] for key in ("tls", "validate_certs", "ca_path", "client_cert", "client_key")}
    return Endpoint(filled("docker_host", params["docker_host"]), params["api_version"], **tls)


def filled(option: str, value: object) -> str:
    """An empty value is usually an undefined variable, and must not come to mean a default."""
    if value is None or value == "":
        raise BadInput(f"{option} is empty.")
    return scalars.string(option, value)
