package config

import (
	"fmt"

	"github.com/holdfast/holdfast/internal/setting"
)

// Problems collects what is wrong with the settings, so that all is told at once.
type Problems struct{ failures, warnings []error }

// Fail makes Load fail, for an option that cannot be used.
func (p *Problems) Fail(option string, err error) {
	p.failures = append(p.failures, setting.Invalid(option, err))
}

// Ignore warns that a setting is not used, and why.
func (p *Problems) Ignore(what string, why error) { p.warn(fmt.Errorf("%s is ignored: %w", what, why)) }

func (p *Problems) warn(err error) { p.warnings = append(p.warnings, err) }
