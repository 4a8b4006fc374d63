"""A stand-in for a vendor's NIC and library, since there is no MRC hardware to test the libmrc agent on.

`library.c` is a real shared library with the ABI of OCP's API. It hands each call, member by member, to
`driver.py`: a process that outlives its users, as a kernel driver does, and runs the reference on veth.
"""
