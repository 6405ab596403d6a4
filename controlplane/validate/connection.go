package validate

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

const maxBrokers = 100

var hostPattern = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]{0,252}$`)

// Connection checks a connection, and rewrites its brokers as one host:port each.
func Connection(connection *v1.Connection) (f Faults) {
	f.description(connection.GetDescription())
	var brokers []string
	listed := 0
	for i, list := range connection.GetBrokers() {
		for text := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
			if listed++; listed > maxBrokers {
				f.Add("brokers", "has more than %d addresses; a few are enough, for they lead to the rest", maxBrokers)
				return f
			}
			address, err := broker(text)
			if f.check(fmt.Sprintf("brokers[%d]", i), err); !slices.Contains(brokers, address) {
				brokers = append(brokers, address)
			}
		}
	}
	if listed == 0 {
		f.Add("brokers", "is required: list at least one broker as host:port")
	}
	connection.Brokers = brokers
	return f
}

func broker(text string) (string, error) {
	if strings.Contains(text, "@") {
		return "", errors.New("holds a user or a password: write only host:port")
	}
	address := strings.TrimSuffix(strings.ToLower(text), "/")
	if scheme, rest, ok := strings.Cut(address, "://"); ok {
		if scheme != "plaintext" {
			return "", fmt.Errorf("%.100q is not a PLAINTEXT listener: write host:port", text)
		}
		address = rest
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", fmt.Errorf("%.100q is not host:port, such as kafka.example.com:9092", text)
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return "", fmt.Errorf("%.100q needs a port from 1 to 65535", text)
	}
	if _, err := netip.ParseAddr(host); err != nil && !hostPattern.MatchString(host) {
		return "", fmt.Errorf("%.100q needs a host name or an IP address before the port", text)
	}
	return address, nil
}
