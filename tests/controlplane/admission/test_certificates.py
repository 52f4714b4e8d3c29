from datetime import UTC, datetime, timedelta

from cryptography import x509

from controlplane.admission.tls.certificates import Authorities
from controlplane.admission.tls.vaults import FILE_NAME, SECRET_NAME, FolderVault, SecretVault
from scheduler.manifests.kinds import SECRET

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def started(vault):
    authorities = Authorities(vault)
    authorities.refresh(NOW)
    return authorities


def test_the_authority_is_kept_private_and_replaced_only_if_broken(tmp_path):
    first = started(FolderVault(tmp_path)).bundle

    assert started(FolderVault(tmp_path)).bundle == first
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
    (tmp_path / FILE_NAME).write_text("broken")
    assert started(FolderVault(tmp_path)).bundle != first


def test_replicas_agree_and_sign_only_with_what_was_trusted_before(sandbox):
    one, other = (started(SecretVault(sandbox, "default")) for _ in range(2))
    sandbox.delete(SECRET, "default", SECRET_NAME)
    signers = set()
    for days in range(0, 8000, 100):
        now, trusted = NOW + timedelta(days), x509.load_pem_x509_certificates(one.bundle)
        one.refresh(now)
        other.refresh(now)
        assert one.bundle == other.bundle
        assert other.signer(now)[1] in trusted
        signers.add(other.signer(now)[1])
    assert len(signers) == 3
