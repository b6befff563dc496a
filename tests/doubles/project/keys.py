"""The project's code-signing key, and its certificate for HTTPS."""

import datetime
import functools
import hashlib
import ipaddress
import ssl
import textwrap

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa


class SigningKey:
    def __init__(self):
        numbers = rsa.generate_private_key(public_exponent=65537, key_size=1024).private_numbers()
        self._modulus, self._secret = numbers.public_numbers.n, numbers.d
        self.public = "1024\n" + _hex_block(f"{self._modulus:0256x}{65537:0256x}")
        self.sign = functools.cache(self._sign)  # a reply names its program once for each task

    def _sign(self, content):
        padded = b"\0\1" + b"\xff" * 93 + b"\0" + hashlib.md5(content).hexdigest().encode()
        return _hex_block(f"{pow(int.from_bytes(padded), self._secret, self._modulus):0256x}")


def _hex_block(digits):
    return "\n".join(textwrap.wrap(digits, 64)) + "\n.\n"


def tls_context(certificate_path):
    """Makes a self-signed certificate for 127.0.0.1, and leaves it at that path for a client to trust."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"project {x509.random_serial_number():x}")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, key_path = serialization.Encoding.PEM, certificate_path.with_suffix(".key")
    certificate_path.write_bytes(certificate.public_bytes(pem))
    key_path.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate_path, key_path)
    return context
