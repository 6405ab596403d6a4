package validate

import (
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/security"
)

var (
	// RFC 7628 allows these in an extension.
	extensionName  = regexp.MustCompile(`^[A-Za-z]+$`)
	extensionValue = regexp.MustCompile(`^[\x20-\x7E]+$`)
	awsRegion      = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+$`)
	awsRole        = regexp.MustCompile(`^arn:aws[a-z-]*:iam::\d{12}:role/\S+$`)
)

// No fault in this file quotes a value, for it may be a credential.
func securitySettings(s *v1.Security) (f Faults) {
	mode := s.GetMode()
	if f.enum("mode", mode); len(f) > 0 {
		return f
	}
	if security.Encrypted(mode) {
		f = tlsSettings(s.GetTls()).Under("tls")
	} else if s.GetTls() != nil {
		f.Add("tls", "has no effect in mode %v, which is not encrypted: set a mode with SSL, or leave this out", mode)
	}
	part := func(field string, given bool, faults Faults, modes ...v1.Security_Mode) {
		if slices.Contains(modes, mode) {
			f = append(f, faults.Under(field)...)
		} else if given {
			f.Add(field, "has no effect in mode %v: set mode to %v, or leave this out", mode, modes[0])
		}
	}
	part("sasl", s.GetSasl() != nil, saslSettings(s.GetSasl()), v1.Security_SASL_SSL, v1.Security_SASL_PLAINTEXT)
	part("kerberos", s.GetKerberos() != nil, kerberosSettings(s.GetKerberos()), v1.Security_SASL_SSL_GSSAPI, v1.Security_SASL_GSSAPI)
	part("oauth", s.GetOauth() != nil, oauthSettings(s.GetOauth()), v1.Security_SASL_SSL_OAUTHBEARER)
	part("aws", s.GetAws() != nil, awsSettings(s.GetAws()), v1.Security_AWS_MSK_IAM)
	return f
}

// fromSecret reports whether a value is known only on the worker.
func fromSecret(text string) bool { return len(resource.Template(text).Secrets()) > 0 }

// plainField checks one that may be written out or come from a secret.
func (f *Faults) plainField(field, text string, required bool) {
	if required && text == "" {
		f.Add(field, "is required")
	}
	f.check(field, resource.Template(text).Check())
}

// secretField checks one that can only come from a secret.
func (f *Faults) secretField(field, text string, required bool) {
	if required && text == "" {
		f.Add(field, "is required, as ${secret.ID}")
	} else if resource.Template(text).Literal() != "" {
		f.Add(field, literalCredential)
	}
}

// plaintextHost checks a host that credentials go to with no TLS. The worker checks the addresses of a name.
func (f *Faults) plaintextHost(field, host, remedy string) {
	if security.IsPublicLiteral(host) {
		f.Add(field, "is a public address, and the credentials would go there unencrypted: %s, or accept that with %s: true", remedy, security.AllowPlaintext)
	}
}

func (f *Faults) certificates(field, text string) {
	if strings.Contains(text, "PRIVATE KEY") {
		f.Add(field, keyInCertificate)
	} else if text != "" && !fromSecret(text) {
		_, err := security.Certificates(text)
		f.check(field, err)
	}
}

func tlsSettings(s *v1.Tls) (f Faults) {
	f.certificates("caCertificate", s.GetCaCertificate())
	f.certificates("clientCertificate", s.GetClientCertificate())
	f.secretField("clientKey", s.GetClientKey(), s.GetClientCertificate() != "")
	f.secretField("clientKeyPassword", s.GetClientKeyPassword(), false)
	f.plainField("serverName", s.GetServerName(), false)
	if s.GetClientCertificate() == "" && s.GetClientKey()+s.GetClientKeyPassword() != "" {
		f.Add("clientCertificate", "is required with a key")
	}
	if s.GetSkipHostnameVerification() && s.GetCaCertificate() == "" {
		f.Add("skipHostnameVerification", "needs caCertificate: with the system's authorities, any website's certificate would pass")
	}
	return f
}

func saslSettings(s *v1.Sasl) (f Faults) {
	f.enum("mechanism", s.GetMechanism())
	f.plainField("username", s.GetUsername(), true)
	f.secretField("password", s.GetPassword(), true)
	return f
}

func kerberosSettings(s *v1.Kerberos) (f Faults) {
	f.plainField("principal", s.GetPrincipal(), false)
	f.plainField("serviceName", s.GetServiceName(), false)
	f.plainField("keytabPath", s.GetKeytabPath(), false)
	f.secretField("keytab", s.GetKeytab(), false)
	if (s.GetKeytab() == "") == (s.GetKeytabPath() == "") {
		f.Add("keytab", "give either this, as ${secret.ID} with the file in base64, or keytabPath")
	}
	if slices.Contains(strings.Split(s.GetKeytabPath(), "/"), "..") {
		f.Add("keytabPath", "must stay inside the workers' --keytab-dir: leave out the ..")
	}
	if strings.ContainsAny(s.GetServiceName(), "/@") {
		f.Add("serviceName", "is only the first part of the brokers' principals, such as kafka")
	}
	if len(s.GetKdcs()) > 0 && s.GetKrb5Conf() != "" {
		f.Add("kdcs", "has no effect with krb5Conf: keep one")
	}
	for _, kdc := range s.GetKdcs() {
		if _, err := broker(kdc, ""); err != nil && net.ParseIP(kdc) == nil && !hostPattern.MatchString(strings.ToLower(kdc)) || strings.Contains(kdc, "/") {
			f.Add("kdcs", "must each be a host, or host:port")
		}
	}
	if !fromSecret(s.GetPrincipal() + s.GetKrb5Conf()) {
		if _, err := security.RealmOf(s); err != nil {
			field, text, _ := strings.Cut(err.Error(), ": ")
			f.Add(field, "%s", text)
		}
	}
	return f
}

func oauthSettings(s *v1.OAuth) Faults {
	f := tlsSettings(s.GetTls()).Under("tls")
	f.plainField("tokenEndpoint", s.GetTokenEndpoint(), false)
	f.plainField("clientId", s.GetClientId(), true)
	f.plainField("audience", s.GetAudience(), false)
	f.secretField("clientSecret", s.GetClientSecret(), s.GetTls().GetClientCertificate() == "")
	switch endpoint, err := url.Parse(s.GetTokenEndpoint()); {
	case strings.HasPrefix(s.GetTokenEndpoint(), "${secret."):
	case err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http":
		f.Add("tokenEndpoint", "must be a URL, such as https://login.example.com/oauth2/token")
	case endpoint.User != nil || slices.ContainsFunc(slices.Collect(maps.Keys(endpoint.Query())), credentialName.MatchString):
		f.Add("tokenEndpoint", credentialInEndpoint)
	case endpoint.Scheme == "http" && s.GetTls() != nil:
		f.Add("tls", "has no effect, since tokenEndpoint does not start with https://")
	case endpoint.Scheme == "http" && !s.GetAllowPlaintextCredentials():
		f.plaintextHost("tokenEndpoint", endpoint.Hostname(), "use https://")
	}
	for _, name := range slices.Sorted(maps.Keys(s.GetExtensions())) {
		switch field, value := entryOf("extensions", name), s.GetExtensions()[name]; {
		case !extensionName.MatchString(name) || name == "auth":
			f.Add(field, "needs a name of letters only, and not auth")
		case !extensionValue.MatchString(value):
			f.Add(field, "needs a value of printable ASCII")
		case credentialName.MatchString(name):
			f.secretField(field, value, true)
		default:
			f.plainField(field, value, true)
		}
	}
	return f
}

func awsSettings(s *v1.AwsIam) (f Faults) {
	if !awsRegion.MatchString(s.GetRegion()) {
		f.Add("region", "must be the cluster's region, such as eu-west-1")
	}
	f.plainField("accessKeyId", s.GetAccessKeyId(), s.GetSecretAccessKey()+s.GetSessionToken() != "")
	f.secretField("secretAccessKey", s.GetSecretAccessKey(), s.GetAccessKeyId() != "")
	f.secretField("sessionToken", s.GetSessionToken(), false)
	f.plainField("externalId", s.GetExternalId(), false)
	if role := s.GetRoleArn(); (role != "" || s.GetExternalId() != "") && !fromSecret(role) && !awsRole.MatchString(role) {
		f.Add("roleArn", "must be a role, such as arn:aws:iam::123456789012:role/millrace")
	}
	return f
}
