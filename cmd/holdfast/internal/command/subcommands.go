package command

import (
	"github.com/holdfast/holdfast/cmd/holdfast/internal/checkcmd"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/relay"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/spoolcmd"
)

var subcommands = []cli.Command{
	{Name: "relay", Summary: "take OTLP from any program, and keep it through outages", Run: relay.Run},
	{Name: "spool", Summary: "list, print or send what is in a spool", Run: spoolcmd.Run},
	{Name: "check", Summary: "show an exporter's settings, and try its endpoints", Run: checkcmd.Run},
	{Name: "version", Summary: "print the version", Run: version},
}
