package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/status"
)

func init() { register("", newNet) }

func newNet() *cobra.Command {
	cmd := &cobra.Command{Use: "net", Short: "Show this node's links, addresses, routes and DNS", Args: cobra.NoArgs}
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		survey, err := netcfg.TakeSurvey()
		if err != nil {
			return err
		}
		return out.print(cmd, survey, func(w io.Writer) { writeSurvey(w, survey) })
	}
	return cmd
}

func writeSurvey(w io.Writer, s netcfg.Survey) {
	links := [][]string{{"LINK", "STATE", "MAC", "MTU", "IN", "OUT", "ERRORS"}}
	addresses, routes := [][]string{{"ADDRESS", "LINK"}}, [][]string{{"ROUTE", "VIA", "LINK", "METRIC"}}
	for _, l := range s.Links {
		state := "up"
		if !l.Up {
			state = "down"
		} else if !l.Carrier {
			state = "no carrier"
		}
		links = append(links, []string{
			l.Name, state, l.MAC, fmt.Sprint(l.MTU), fmt.Sprint(l.Received), fmt.Sprint(l.Sent), fmt.Sprint(l.Errors),
		})
		for _, address := range l.Addresses {
			addresses = append(addresses, []string{address.String(), l.Name})
		}
	}
	for _, r := range s.Routes {
		via, _ := r.Via.MarshalText() // It is empty for none.
		routes = append(routes, []string{r.To.String(), string(via), r.Link, fmt.Sprint(r.Metric)})
	}
	var text strings.Builder
	for _, table := range [][][]string{links, addresses, routes} {
		status.WriteTable(&text, table)
		text.WriteString("\n")
	}
	status.WriteTable(&text, [][]string{
		{"DNS:", cmp.Or(strings.Trim(fmt.Sprint(s.Nameservers), "[]"), "none")},
		{"Search:", cmp.Or(strings.Join(s.SearchDomains, " "), "none")},
		{"Firewall:", map[bool]string{true: "on", false: "off"}[s.Firewall]},
	})
	fmt.Fprint(w, text.String())
}
