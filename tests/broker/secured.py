"""A broker with a listener for each security protocol, and generated certificates."""

import datetime
import ipaddress

from confluent_kafka.admin import AdminClient, ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from . import Broker, find_free_port

USER, PASSWORD, KEY_PASSWORD = "forecaster", "correct-horse-7", "battery-staple-9"
_PROTOCOLS = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL", "CLEAR": "SASL_PLAINTEXT"}


class SecuredBroker(Broker):
    def __init__(self, directory):
        authority = _issue_certificate(directory, "ca")
        _issue_certificate(directory, "untrusted")
        _issue_certificate(directory, "broker", authority)
        _issue_certificate(directory, "client", authority, KEY_PASSWORD)
        (directory / "keystore.pem").write_bytes(
            (directory / "broker.key").read_bytes() + (directory / "broker.pem").read_bytes()
        )
        self.listeners = {name: f"127.0.0.1:{find_free_port()}" for name in _PROTOCOLS}
        protocols = _PROTOCOLS | {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
        settings = {
            "listener.security.protocol.map": ",".join(f"{name}:{protocol}" for name, protocol in protocols.items()),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": directory / "keystore.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": directory / "ca.pem",
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        }
        plain = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        for listener in ("sasl", "clear"):
            for mechanism, module in (("plain", plain), ("scram-sha-256", scram), ("scram-sha-512", scram)):
                settings[f"listener.name.{listener}.{mechanism}.sasl.jaas.config"] = module
        super().__init__(
            directory, listeners=[f"{name}://{address}" for name, address in self.listeners.items()], settings=settings
        )

    def start(self):
        super().start()
        admin = AdminClient({"bootstrap.servers": self.address})
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            user = UserScramCredentialUpsertion(USER, ScramCredentialInfo(mechanism, 4096), PASSWORD.encode())
            admin.alter_user_scram_credentials([user])[USER].result(60)


def _issue_certificate(directory, name, authority=None, password=None):
    """Write NAME.pem and NAME.key. Without an `authority`, the certificate is a self-signed CA.

    Like those of `openssl req -new -x509`, it has no keyUsage extension.
    """
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
    issuer, signer = authority or (subject, key)
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
    )
    for extension, critical in (
        (x509.BasicConstraints(ca=not authority, path_length=None), True),
        (x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False),
        (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
        (x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False),
    ):
        builder = builder.add_extension(extension, critical)
    pem = serialization.Encoding.PEM
    encryption = serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
    (directory / f"{name}.pem").write_bytes(builder.sign(signer, hashes.SHA256()).public_bytes(pem))
    (directory / f"{name}.key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, encryption))
    return subject, key
