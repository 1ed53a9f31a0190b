"""Real login services on loopback: OpenLDAP, and an OpenID provider built on Authlib."""

import contextlib
import json
import subprocess
import sys

import httpx

from tests.support.machine import need_program, server

BASE = "dc=example,dc=org"
ADMINS = f"cn=hpc-admins,ou=groups,{BASE}"

_SLAPD = """
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
modulepath /usr/lib/ldap
moduleload back_mdb
allow bind_anon_dn
TLSCertificateFile {folder}/ca.pem
TLSCertificateKeyFile {folder}/key.pem
security simple_bind=128
database mdb
suffix {base}
directory {folder}
access to attrs=userPassword by anonymous auth
access to * by users read by anonymous auth
"""


def password_of(name):
    return f"{name}'s pässword is long"


def _entries(names):
    yield f"dn: {BASE}\nobjectClass: domain\ndc: example"
    yield f"dn: ou=groups,{BASE}\nobjectClass: organizationalUnit\nou: groups"
    yield f"dn: {ADMINS}\nobjectClass: groupOfNames\ncn: hpc-admins\nmember: uid=dana,{BASE}"
    for name in ("reader", *names):
        kinds = "objectClass: account\nobjectClass: simpleSecurityObject"
        yield f"dn: uid={name},{BASE}\n{kinds}\nuid: {name}\nuserPassword: {password_of(name)}"


@contextlib.contextmanager
def directory(folder, *names, entries=(), settings="", scheme="ldap"):
    """Yields the keys of a [logins.NAME] section. It refuses a password that is not encrypted."""
    slapd, slapadd = (need_program(name, f"/usr/sbin/{name}") for name in ("slapd", "slapadd"))
    config = folder / "slapd.conf"
    config.write_text(_SLAPD.format(folder=folder, base=BASE) + settings)
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out ca.pem"
    subprocess.run(
        [need_program("openssl"), *request.split()], cwd=folder, check=True, capture_output=True
    )
    ldif = "\n\n".join([*_entries(names), *entries]).encode()
    subprocess.run([slapadd, "-f", config], input=ldif, check=True)
    (folder / "reader").write_text(password_of("reader") + "\n")
    with server(
        lambda port: [slapd, "-d0", "-f", config, "-h", f"{scheme}://127.0.0.1:{port}"]
    ) as port:
        yield {
            "type": "ldap",
            "url": f"{scheme}://localhost:{port}",
            "ca_file": str(folder / "ca.pem"),
            "base": BASE,
            "group_base": f"ou=groups,{BASE}",
            "bind_dn": f"uid=reader,{BASE}",
            "secret_file": str(folder / "reader"),
            "admin_groups": [ADMINS.upper()],
        }


@contextlib.contextmanager
def openid_provider(folder, *people):
    """Each person is their claims."""
    claims = [word for person in people for word in ("--user-claims", json.dumps(person))]
    (folder / "client-secret").write_text("any")
    with server(
        lambda port: [sys.executable, "-m", "oidc_provider_mock", "-p", str(port), *claims]
    ) as port:
        yield {
            "type": "oidc",
            "issuer": f"http://127.0.0.1:{port}",
            "client_id": "nodeglass",
            "secret_file": str(folder / "client-secret"),
            "name_claim": "email",
            "support_groups": ["helpdesk"],
        }


def register(keys, folder, callback, method):
    """Returns the keys of a client whose secret, callback and method the provider checks."""
    asked = {"redirect_uris": [callback], "token_endpoint_auth_method": method}
    client = httpx.post(f"{keys['issuer']}/oauth2/clients", json=asked, trust_env=False, timeout=60)
    (file := folder / method).write_text(client.json()["client_secret"])
    return {**keys, "client_id": client.json()["client_id"], "secret_file": str(file)}


def section(name, keys):
    return f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
