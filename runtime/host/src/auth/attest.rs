//! Apple's App Attest: a key is attested once, and then asserts each login.

use std::time::Duration;

use bytes::Bytes;
use freeexile_proto::auth::Attestation;
use freeexile_sdk::Reject;
use freeexile_store::{Store, StoreError, Write};
use ring::digest::{SHA256, digest};
use ring::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, TrustAnchor, UnixTime};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::ObjectIdentifier;

use crate::{AttestConfig, AttestEnvironment};

const NONCE_EXTENSION: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113635.100.8.2");
/// That extension is `SEQUENCE { [1] { OCTET STRING } }`, so this precedes its 32 bytes.
const NONCE_PREFIX: [u8; 6] = [0x30, 0x24, 0xA1, 0x22, 0x04, 0x20];
/// 1.2.840.113635.100.4.24, which newer leaves have as their only use.
const KEY_USAGE: &[u8] = &[0x2A, 0x86, 0x48, 0x86, 0xF7, 0x63, 0x64, 0x04, 0x18];
/// A key's one row: its counter as `u32be`, and then its public key.
const ROW: &str = "key";

/// Checks attestations and assertions for one app.
pub struct AppAttest {
    root: TrustAnchor<'static>,
    app: Vec<u8>,
    aaguid: &'static [u8; 16],
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attested {
    fmt: String,
    att_stmt: Statement,
    auth_data: Bytes,
}

#[derive(Deserialize)]
struct Statement {
    x5c: Vec<Bytes>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Asserted {
    signature: Bytes,
    authenticator_data: Bytes,
}

impl AppAttest {
    /// A verifier that trusts the certificate in the file that config names.
    pub fn new(config: &AttestConfig) -> Result<Self, String> {
        let named = |why: String| format!("{}: {why}", config.root.display());
        let root = CertificateDer::from_pem_file(&config.root)
            .map_err(|error| named(error.to_string()))?;
        let root = webpki::anchor_from_trusted_cert(&root)
            .map_err(|error| named(error.to_string()))?
            .to_owned();
        let aaguid = match config.environment {
            AttestEnvironment::Production => b"appattest\0\0\0\0\0\0\0",
            AttestEnvironment::Development => b"appattestdevelop",
        };
        Ok(Self { root, app: sha256(&[config.app_id.as_bytes()]), aaguid })
    }

    /// Checks what `attestKey` gave for a key and challenge, and gives the public key.
    pub fn attestation(
        &self,
        cbor: &[u8],
        key_id: &[u8],
        challenge: &[u8],
        now: Duration,
    ) -> Result<Vec<u8>, Reject> {
        let Attested { fmt, att_stmt, auth_data } = decode(cbor)?;
        let chain: Vec<_> = att_stmt.x5c.iter().map(|der| CertificateDer::from(&der[..])).collect();
        let (leaf, issuers) = chain
            .split_first()
            .filter(|_| fmt == "apple-appattest")
            .ok_or_else(|| failed("it is not Apple's format"))?;
        let algorithms = [
            webpki::ring::ECDSA_P256_SHA256,
            webpki::ring::ECDSA_P384_SHA256,
            webpki::ring::ECDSA_P384_SHA384,
        ];
        let (roots, usage) =
            (std::slice::from_ref(&self.root), webpki::KeyUsage::required_if_present(KEY_USAGE));
        webpki::EndEntityCert::try_from(leaf)
            .and_then(|it| {
                it.verify_for_usage(
                    &algorithms,
                    roots,
                    issuers,
                    UnixTime::since_unix_epoch(now),
                    usage,
                    None,
                    None,
                )
                .map(drop)
            })
            .map_err(|_| {
                failed("its certificates are out of date, or do not lead to the trusted root")
            })?;

        let leaf =
            Certificate::from_der(leaf).map_err(|_| failed("its certificate cannot be read"))?;
        let mut extensions = leaf.tbs_certificate().extensions().into_iter().flatten();
        let nonce = extensions
            .find(|it| it.extn_id == NONCE_EXTENSION)
            .and_then(|it| it.extn_value.as_bytes().strip_prefix(&NONCE_PREFIX));
        check(nonce == Some(&nonce_of(&auth_data, challenge)), "it is not for this challenge")?;
        let public_key =
            leaf.tbs_certificate().subject_public_key_info().subject_public_key.raw_bytes();
        let (counter, rest) = self.authenticator_data(&auth_data)?;
        let credential = rest
            .strip_prefix(self.aaguid)
            .ok_or_else(|| failed("it is from another environment"))?;
        let names_key = credential.strip_prefix(&[0, 32]).is_some_and(|id| id.starts_with(key_id));
        check(
            counter == 0 && names_key && sha256(&[public_key]) == key_id,
            "it is not for this key",
        )?;
        Ok(public_key.into())
    }

    /// Checks what `generateAssertion` gave for a challenge, and gives its counter, which must be
    /// above `last`.
    pub fn assertion(
        &self,
        cbor: &[u8],
        public_key: &[u8],
        challenge: &[u8],
        last: u32,
    ) -> Result<u32, Reject> {
        let Asserted { signature, authenticator_data } = decode(cbor)?;
        let signed = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, public_key)
            .verify(&nonce_of(&authenticator_data, challenge), &signature);
        check(signed.is_ok(), "it is not this key's assertion of this challenge")?;
        let (counter, _) = self.authenticator_data(&authenticator_data)?;
        check(counter > last, "its counter has been used").map(|()| counter)
    }

    /// Checks a login's proof, and stores the key's counter. Of two logins that race with one key,
    /// the store refuses the earlier claim's write.
    pub(super) async fn admit(
        &self,
        store: &dyn Store,
        proof: &Attestation,
        challenge: &[u8],
        now: Duration,
    ) -> Result<(), Reject> {
        check(proof.key_id.len() == 32, "a key's id is 32 bytes")?;
        let unavailable = |error| match error {
            StoreError::Fenced(_) => {
                Reject::new("unavailable").because("another login is using this key")
            }
            _ => Reject::new("unavailable"),
        };
        let owner = format!("attest/{}", hex::encode(&proof.key_id));
        // Only a proof that holds may raise the epoch, or anyone could fence a key's real logins.
        let mut stored = store.read(&owner).await.map_err(unavailable)?;
        let public_key = match stored.pop().as_ref().and_then(|(_, row)| row.get(4..)) {
            Some(known) => known.to_vec(),
            None if proof.attestation.is_empty() => {
                return Err(Reject::new("unknown_key").because("this key has not been attested"));
            }
            None => self.attestation(&proof.attestation, &proof.key_id, challenge, now)?,
        };
        let counter = self.assertion(&proof.assertion, &public_key, challenge, 0)?;
        let claim = store.claim(&owner).await.map_err(unavailable)?;
        let last = claim
            .rows
            .first()
            .and_then(|(_, row)| row.first_chunk())
            .map_or(0, |it| u32::from_be_bytes(*it));
        check(counter > last, "its counter has been used")?;
        let value = Some([&counter.to_be_bytes()[..], &public_key].concat());
        store
            .commit(&[vec![Write { owner, epoch: Some(claim.epoch), row: ROW.into(), value }]])
            .await
            .map_err(unavailable)
    }

    /// Its counter, and what follows that.
    fn authenticator_data<'a>(&self, data: &'a [u8]) -> Result<(u32, &'a [u8]), Reject> {
        let ours = data.strip_prefix(&self.app[..]).and_then(<[u8]>::split_first_chunk);
        let (&[_flags, a, b, c, d], rest) = ours.ok_or_else(|| failed("it is for another app"))?;
        Ok((u32::from_be_bytes([a, b, c, d]), rest))
    }
}

fn nonce_of(authenticator_data: &[u8], challenge: &[u8]) -> Vec<u8> {
    sha256(&[authenticator_data, &sha256(&[challenge])])
}

fn sha256(parts: &[&[u8]]) -> Vec<u8> {
    digest(&SHA256, &parts.concat()).as_ref().into()
}

fn decode<T: DeserializeOwned>(cbor: &[u8]) -> Result<T, Reject> {
    ciborium::de::from_reader_with_recursion_limit(cbor, 8).map_err(|_| failed("it cannot be read"))
}

fn check(holds: bool, why: &'static str) -> Result<(), Reject> {
    if holds { Ok(()) } else { Err(failed(why)) }
}

fn failed(why: &'static str) -> Reject {
    Reject::new("attestation_failed").because(why)
}
