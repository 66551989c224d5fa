// Package maps is the state model: what a secret, a placeholder, a host rule and a pod are. It
// makes the pinned maps equal to a desired state, and reads them back in typed form.
package maps
