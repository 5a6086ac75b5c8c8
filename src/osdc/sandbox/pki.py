"""The sandbox's own certificate authority, and the keys that it signs."""

import datetime
import ipaddress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from osdc.clients import paths

SERVICE_ADDRESS = "10.96.0.1"
SERVICE_NAMES = ("kubernetes.default.svc", "kubernetes.default.svc.cluster.local")
"""Where pods find the API server."""

_AUTHORITY = "CN=osdc-sandbox"
_LIFETIME = datetime.timedelta(days=3650)
_CLOCK_SLACK = datetime.timedelta(days=1)


def _new_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    form = serialization.PrivateFormat.TraditionalOpenSSL
    paths.write_atomically(
        path, key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
    )
    return key


def _certify(
    path: Path,
    subject: str,
    key: ec.EllipticCurvePrivateKey,
    authority: ec.EllipticCurvePrivateKey,
    *extensions: x509.ExtensionType,
) -> None:
    now = datetime.datetime.now(datetime.UTC)
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string(_AUTHORITY),
        subject_name=x509.Name.from_rfc4514_string(subject),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - _CLOCK_SLACK,
        not_valid_after=now + _LIFETIME,
    )
    identifiers = (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()),
    )
    for extension in (*identifiers, *extensions):
        builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
    certificate = builder.sign(authority, hashes.SHA256())
    paths.write_atomically(path, certificate.public_bytes(serialization.Encoding.PEM))


def create(folder: Path) -> None:
    """Write the keys and certificates. The authority's own key is never stored."""
    authority = ec.generate_private_key(ec.SECP256R1())
    signs_certificates = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
    is_authority = x509.BasicConstraints(ca=True, path_length=0)
    _certify(folder / "ca.crt", _AUTHORITY, authority, authority, is_authority, signs_certificates)
    addresses = [x509.IPAddress(ipaddress.ip_address(a)) for a in ("127.0.0.1", SERVICE_ADDRESS)]
    names = [x509.DNSName(name) for name in ("localhost", *SERVICE_NAMES)]
    _certify(
        folder / "server.crt",
        "CN=kube-apiserver",
        _new_key(folder / "server.key"),
        authority,
        x509.SubjectAlternativeName([*addresses, *names]),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
    )
    _certify(
        folder / "admin.crt",
        "CN=sandbox-admin,O=system:masters",
        _new_key(folder / "admin.key"),
        authority,
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]),
    )
    _new_key(folder / "tokens.key")


def serves_pods(folder: Path) -> bool:
    """The first release's certificate names only loopback."""
    certificate = x509.load_pem_x509_certificate((folder / "server.crt").read_bytes())
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    return x509.DNSName(SERVICE_NAMES[0]) in names.value
