package form

// Connection is the form of a connection.
func Connection(k Known) Form {
	const mode = "security.mode"
	modes := enum(mode, "Mode", "").wide()
	modes.Options = []Option{
		{"PLAINTEXT", "PLAINTEXT: no encryption, no sign-in"},
		{"SSL", "SSL: TLS, with or without a client certificate"},
		{"SASL_PLAINTEXT", "SASL_PLAINTEXT: a password, with no TLS"},
		{"SASL_SSL", "SASL_SSL: a password over TLS"},
		{"SASL_GSSAPI", "SASL_GSSAPI: Kerberos, with no TLS"},
		{"SASL_SSL_GSSAPI", "SASL_SSL_GSSAPI: Kerberos over TLS"},
		{"SASL_SSL_OAUTHBEARER", "SASL_SSL_OAUTHBEARER: OAuth 2.0 over TLS"},
		{"AWS_MSK_IAM", "AWS_MSK_IAM: Amazon MSK's IAM over TLS"},
	}
	return Form{
		card("", description(), list("brokers", "Brokers", "host:9092").hint("Bootstrap addresses, as the workers reach them.")),
		card("Security", modes,
			when(mode, is("SASL_PLAINTEXT", "SASL_SSL"),
				enum("security.sasl.mechanism", "Mechanism", ""),
				text("security.sasl.username", "Username", ""),
				k.secret("security.sasl.password", "Password", Text)),
			when(mode, is("SASL_GSSAPI", "SASL_SSL_GSSAPI"),
				text("security.kerberos.principal", "Principal", "millrace@EXAMPLE.COM"),
				text("security.kerberos.serviceName", "Service name", "kafka"),
				k.secret("security.kerberos.keytab", "Keytab, in base64", Text),
				text("security.kerberos.keytabPath", "Or a keytab file", "").hint("Inside each worker's --keytab-dir.").wide(),
				list("security.kerberos.kdcs", "KDCs", "host:88").hint("With neither these nor a krb5.conf, they are looked up in DNS."),
				lines("security.kerberos.krb5Conf", "Or a krb5.conf", "")),
			when(mode, is("SASL_SSL_OAUTHBEARER"),
				text("security.oauth.tokenEndpoint", "Token endpoint", "https://").wide(),
				text("security.oauth.clientId", "Client id", ""),
				text("security.oauth.audience", "Audience", "Optional"),
				k.secret("security.oauth.clientSecret", "Client secret", Text),
				list("security.oauth.scopes", "Scopes", "Scope"),
				pairs("security.oauth.extensions", "Extensions", "Name", "Value").hint("Such as Confluent Cloud's logicalCluster and identityPoolId."),
				k.tls("security.oauth.tls", "TLS to the token endpoint", true)),
			when(mode, is("AWS_MSK_IAM"),
				text("security.aws.region", "Region", "eu-west-1"),
				text("security.aws.accessKeyId", "Access key id", "The worker's own identity"),
				k.secret("security.aws.secretAccessKey", "Secret access key", Text),
				k.secret("security.aws.sessionToken", "Session token, for temporary keys", Text),
				text("security.aws.roleArn", "Role to assume", "Optional"),
				text("security.aws.externalId", "External id", "Optional")),
			when(mode, is("SSL", "SASL_SSL", "SASL_SSL_GSSAPI", "SASL_SSL_OAUTHBEARER", "AWS_MSK_IAM"), k.tls("security.tls", "TLS", true)),
		),
		fold("Schema registry", "Confluent-compatible",
			text("schemaRegistry.url", "URL", "https://"),
			enum("schemaRegistry.ids", "Ids in messages, for Apicurio", "Default: as the registry shows"),
			text("schemaRegistry.username", "Username or API key", ""),
			k.secret("schemaRegistry.password", "Password", Text),
			k.secret("schemaRegistry.bearerToken", "Or a bearer token", Text),
			lines("schemaRegistry.caCertificate", "Certificates to trust", pem),
			lines("schemaRegistry.clientCertificate", "Client certificate", pem),
			k.secret("schemaRegistry.clientKey", "Client key, in PEM", Lines)),
		fold("Properties", "Under Kafka's own names", pairs("properties", "Properties", "Name", "Value")),
	}
}
