package kube

import (
	"context"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/client-go/gentype"
)

// CSR is a CertificateSigningRequest.
type CSR = certificatesv1.CertificateSigningRequest

type csrList = certificatesv1.CertificateSigningRequestList

const csrResource = "certificatesigningrequests"

// CSRs returns the client for CertificateSigningRequests.
func (c *Client) CSRs() *gentype.ClientWithList[*CSR, *csrList] {
	return gentype.NewClientWithList(csrResource, c.certificates, c.parameters, "", empty[CSR], empty[csrList])
}

// UpdateApproval writes the conditions that approve or deny a request.
func (c *Client) UpdateApproval(ctx context.Context, csr *CSR) error {
	return c.certificates.Put().Resource(csrResource).Name(csr.Name).SubResource("approval").Body(csr).Do(ctx).Error()
}
