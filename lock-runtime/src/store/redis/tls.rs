//! The certificates that a URL names, behind the `tls` feature.

pub(super) use imp::Tls;

#[cfg(feature = "tls")]
mod imp {
    use redis::cluster::ClusterClientBuilder;
    use redis::{Client, ClientTlsConfig, ConnectionInfo, TlsCertificates};

    #[derive(Clone)]
    pub(crate) struct Tls(Option<TlsCertificates>);

    impl Tls {
        pub(crate) fn load(
            secure: bool,
            ca: Option<String>,
            cert: Option<String>,
            key: Option<String>,
        ) -> Result<Self, String> {
            if !secure {
                return super::refuse_files([ca, cert, key]).map(|()| Self(None));
            }
            // This fails only if the application has chosen its own provider, which then serves.
            #[allow(
                deprecated,
                reason = "ring lacks only post-quantum key exchange, and builds anywhere"
            )]
            let _ = rustls::crypto::ring::default_provider().install_default();
            let read = |path: String| {
                std::fs::read(&path).map_err(|error| format!("cannot read {path}: {error}"))
            };
            let client_tls = match (cert, key) {
                (Some(cert), Some(key)) => Some(ClientTlsConfig {
                    client_cert: read(cert)?,
                    client_key: read(key)?,
                }),
                (None, None) => None,
                _ => {
                    return Err(
                        "a client certificate needs both `cert` and `key` in the URL".into(),
                    );
                }
            };
            let root_cert = ca.map(read).transpose()?;
            Ok(Self(Some(TlsCertificates {
                client_tls,
                root_cert,
            })))
        }

        pub(crate) fn secure(&self, info: ConnectionInfo) -> Result<ConnectionInfo, String> {
            let Some(certificates) = self.0.clone() else {
                return Ok(info);
            };
            let client =
                Client::build_with_tls(info, certificates).map_err(|error| error.to_string())?;
            Ok(client.get_connection_info().clone())
        }

        pub(crate) fn secure_cluster(&self, builder: ClusterClientBuilder) -> ClusterClientBuilder {
            self.0
                .clone()
                .into_iter()
                .fold(builder, ClusterClientBuilder::certs)
        }
    }
}

#[cfg(not(feature = "tls"))]
mod imp {
    use redis::ConnectionInfo;
    use redis::cluster::ClusterClientBuilder;

    #[derive(Clone)]
    pub(crate) struct Tls;

    impl Tls {
        pub(crate) fn load(
            secure: bool,
            ca: Option<String>,
            cert: Option<String>,
            key: Option<String>,
        ) -> Result<Self, String> {
            if secure {
                return Err("rediss:// needs the `tls` feature of lock-runtime".into());
            }
            super::refuse_files([ca, cert, key]).map(|()| Self)
        }

        pub(crate) fn secure(&self, info: ConnectionInfo) -> Result<ConnectionInfo, String> {
            Ok(info)
        }

        pub(crate) fn secure_cluster(&self, builder: ClusterClientBuilder) -> ClusterClientBuilder {
            builder
        }
    }
}

fn refuse_files(files: [Option<String>; 3]) -> Result<(), String> {
    match files {
        [None, None, None] => Ok(()),
        _ => Err("the URL names a certificate but does not use TLS: start it with rediss".into()),
    }
}
