//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// nginxConfig moves every file that nginx writes into its prefix directory, so
// that it needs no privileges. Limits and timeouts are nginx's defaults.
const nginxConfig = `%[1]s
daemon off;
pid nginx.pid;
error_log stderr;
events {}
http {
    access_log access.log;
    client_body_temp_path nginx-body;
    proxy_temp_path nginx-proxy;
    fastcgi_temp_path nginx-fastcgi;
    scgi_temp_path nginx-scgi;
    uwsgi_temp_path nginx-uwsgi;
    server {
        listen %[2]s;
        location = /route { return 200 "%[3]s"; }
        location / { %[3]s; }
    }
}
`

func findNginx() (string, error) {
	// Debian puts it in a directory that is only on root's PATH.
	for _, name := range []string{"nginx", "/usr/sbin/nginx"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New(`nginx is needed as the reverse proxy, and is not on the PATH; on Debian, run "apt-get install nginx"`)
}

// A proxy is nginx in front of one backend.
type proxy struct {
	process
	addr, upstream, configFile string
	// route is the directive that handles the exporters' requests.
	route string
}

func newProxy(nginx, dir, upstream string) (*proxy, error) {
	addr, err := freeAddress()
	if err != nil {
		return nil, err
	}
	p := &proxy{addr: addr, upstream: upstream, configFile: filepath.Join(dir, "nginx.conf")}
	p.process = process{
		program: nginx,
		args:    []string{"-p", dir, "-c", p.configFile, "-e", "stderr"},
		logFile: filepath.Join(dir, "nginx.log"),
		ready:   p.checkRoute,
	}
	return p, p.configure(p.forwarding())
}

func (p *proxy) forwarding() string { return "proxy_pass http://" + p.upstream }

// reload returns once nginx handles new connections with the given directive.
func (p *proxy) reload(ctx context.Context, route string) error {
	if err := p.configure(route); err != nil {
		return err
	}
	if err := p.signal(syscall.SIGHUP); err != nil {
		return err
	}
	if err := eventually(ctx, p.checkRoute); err != nil {
		return p.failure("did not reload", err)
	}
	return nil
}

func (p *proxy) configure(route string) error {
	// Root's workers would run as nobody, who cannot enter the private
	// directory, and answer 500 to each request that is too large for memory.
	user := ""
	if os.Geteuid() == 0 {
		user = "user root;"
	}
	p.route = route
	return os.WriteFile(p.configFile, fmt.Appendf(nil, nginxConfig, user, p.addr, route), 0o600)
}

// checkRoute asks nginx which configuration it has, since a reload is not acknowledged.
func (p *proxy) checkRoute(ctx context.Context) error {
	route, err := get(ctx, "http://"+p.addr+"/route")
	if err == nil && string(route) != p.route {
		err = fmt.Errorf("the route is still %q", route)
	}
	return err
}
