package main

func becomeInitIfFirst() {}
